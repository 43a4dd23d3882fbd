#include "../command.h"

namespace autotune {

std::vector<std::unique_ptr<Command> (*)()> command_makers() { return {doctor_command, serve_command}; }

}  // namespace autotune
