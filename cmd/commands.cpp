#include <fmt/core.h>

#include "codegen/llvm_version.h"
#include "command.h"
#include "search/boosted_trees.h"

namespace autotune {

std::vector<std::unique_ptr<Command> (*)()> command_makers() {
  return {extract_command, tune_command,   resume_command, analyze_command, best_command,
          compare_command, prune_command,  run_command,    build_command,   space_command,
          doctor_command,  replay_command, serve_command,  builder_command};
}

std::string library_versions() {
  return fmt::format("LLVM {}\nXGBoost {}", llvm_version(), xgboost_version());
}

}  // namespace autotune
