#include "command.h"

namespace autotune {

std::vector<std::unique_ptr<Command> (*)()> command_makers() {
  return {extract_command, tune_command,  resume_command, analyze_command, best_command,  prune_command,
          run_command, build_command,     space_command, doctor_command, replay_command,  serve_command, builder_command};
}

}  // namespace autotune
