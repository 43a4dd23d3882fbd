#include <unistd.h>

#include "command.h"
#include "support/error.h"
#include "worker/supervisor.h"

namespace autotune {
namespace {

class ServeCommand : public Command {
 public:
  Description describe() const override {
    return {.name = "serve",
            .summary = "Be the device side of a run, on standard input and output; tune starts it",
            .example = "autotune serve"};
  }

  int run() override {
    if (isatty(STDIN_FILENO) != 0) {
      throw InputError("serve speaks a binary protocol, not to a terminal",
                       "\"autotune tune\" starts it itself");
    }
    serve();
    return kExitDone;
  }
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace autotune
