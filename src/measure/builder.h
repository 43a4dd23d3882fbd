// `autotune builder`: turns configs into binaries, in a process that the compiler is free to crash or hang.
#pragma once

#include <optional>
#include <string>

#include "compile/planner.h"
#include "log/outcome.h"
#include "worker/frame.h"

namespace autotune {

struct BuildRequest {
  static constexpr FrameKind kKind = FrameKind::kBuild;
  std::string task;    // its definition, as JSON
  std::string target;  // as JSON
  CacheMode cache = CacheMode::kWarm;
  std::optional<std::string> config;  // as JSON; nothing for the default
  BufferKeys held;                    // by the device
  std::string c_compiler;

  static auto fields(auto& m) { return std::tie(m.task, m.target, m.cache, m.config, m.held, m.c_compiler); }
};

struct BuildReply {
  static constexpr FrameKind kKind = FrameKind::kBuilt;
  std::optional<Binary> binary;
  Failure failure;  // if there is no binary
  bool is_default = false;

  static auto fields(auto& m) {
    return std::tie(m.binary, m.failure.error_no, m.failure.blame, m.failure.message, m.is_default);
  }
};

// Answers requests on standard input and output until they end.
void run_builder();

}  // namespace autotune
