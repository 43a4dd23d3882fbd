// `autotune builder`: turns configs into binaries, in a process that the compiler is free to crash or hang.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/planner.h"
#include "log/outcome.h"
#include "worker/frame.h"

namespace autotune {

// Of a user's kernel. The plan of a check ends with one more buffer: an int32, for what the check returns.
enum class KernelPart : uint8_t { kKernel, kReference, kCheck };

struct UserKernel;
// Null if the kernel has no such part.
const UserKernel* part_of(const UserKernel& kernel, KernelPart part);

struct BuildRequest {
  static constexpr FrameKind kKind = FrameKind::kBuild;
  std::string task;    // its definition, as JSON
  std::string target;  // as JSON
  CacheMode cache = CacheMode::kWarm;
  std::optional<std::string> config;  // as JSON; nothing for the default
  BufferKeys held;                    // by the device
  std::string c_compiler;
  KernelPart part = KernelPart::kKernel;
  std::vector<std::vector<int64_t>> sizes;  // at which a ranged task will run, each in the order of sizes_of

  static auto fields(auto& m) {
    return std::tie(m.task, m.target, m.cache, m.config, m.held, m.c_compiler, m.part, m.sizes);
  }
};

struct BuildReply {
  static constexpr FrameKind kKind = FrameKind::kBuilt;
  std::optional<Binary> binary;
  Failure failure;  // if there is no binary
  bool is_default = false;
  // Of a user's kernel; after a failure, as far as they are known.
  std::string compiler;            // such as "gcc 12.2.0"
  std::vector<std::string> reads;  // the absolute paths of the files that the compiler and the linker read
  std::string linkage;             // of Fortran: see host_call.h

  static auto fields(auto& m) {
    return std::tie(m.binary, m.failure.error_no, m.failure.blame, m.failure.message, m.is_default,
                    m.compiler, m.reads, m.linkage);
  }
};

// Answers requests on standard input and output until they end.
void run_builder();

}  // namespace autotune
