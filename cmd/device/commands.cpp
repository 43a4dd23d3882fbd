#include "../command.h"

namespace autotune {

std::vector<std::unique_ptr<Command> (*)()> command_makers() { return {doctor_command, serve_command}; }

std::string library_versions() { return "for a device only, with no LLVM or XGBoost"; }

}  // namespace autotune
