#include "measure/builder.h"

#include "command.h"
#include "support/error.h"

namespace autotune {
namespace {

class BuilderCommand : public Command {
 public:
  Description describe() const override { return {.name = "builder", .example = "autotune builder"}; }

  int run() override {
    run_builder();
    return kExitDone;
  }
};

}  // namespace

std::unique_ptr<Command> builder_command() { return std::make_unique<BuilderCommand>(); }

}  // namespace autotune
