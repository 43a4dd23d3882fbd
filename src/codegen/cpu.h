// A kernel as machine code for a CPU, linked here so that the device needs no loader.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/program.h"
#include "target/target.h"

namespace autotune {

// Runs wherever `image` is mapped at the start of a page, and calls nothing outside itself:
//   void entry(void* const* arguments, int64_t first_item, int64_t end_item, void* scratch);
struct CpuCode {
  std::string image;
  uint64_t entry_offset = 0;
  std::vector<TensorId> arguments;  // the buffers that it takes, in order; never a scratch one
  int64_t scratch_bytes = 0;        // for each thread, aligned to 64
  std::set<std::string> features;   // those of the target that it uses
};

// Buffers need no more than their elements' alignment, but are fastest at 64 bytes.
CpuCode compile_for_cpu(const Program& program, const Kernel& kernel, const Target& target);

std::string cpu_assembly(const Program& program, const Kernel& kernel, const Target& target);

}  // namespace autotune
