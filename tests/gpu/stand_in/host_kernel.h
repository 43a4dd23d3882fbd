// A CUDA kernel run on the host. Blocks run one after another. Each thread of a block is a fiber that runs
// to its next barrier, so a missing barrier gives a wrong answer. One order of fibers is no race detector.
#pragma once

#include <cuda.h>

#include <memory>
#include <span>
#include <string>

#include "thread_state.h"

namespace stand_in {

// Aligned as the driver aligns it, and as near as that allows to the inaccessible pages that follow.
class GuardedMemory {
 public:
  explicit GuardedMemory(size_t bytes);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  size_t size_;
  size_t mapped_bytes_;
  char* mapping_;
  char* data_;
};

// For a mistake in a test or a gap in the stand-in, which must not pass for an error of the driver's.
[[noreturn]] void give_up(const std::string& why);

class HostKernel {
 public:
  // Compiles it, unless `folder` has it from before.
  HostKernel(const std::string& source, const std::string& entry, const std::string& folder);

  // A fault is a sticky error, after which no kernel may run in this process.
  CUresult run(Dim3 grid, Dim3 block, void* const* arguments) const;

  // A variable of its module; empty if there is none.
  std::span<char> variable(const std::string& name) const;

 private:
  std::shared_ptr<void> library_;
  ThreadState* state_;
  void (*entry_)(void* const*);
};

}  // namespace stand_in
