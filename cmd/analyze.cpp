#include <fmt/core.h>

#include "command.h"
#include "report/analysis.h"

namespace autotune {
namespace {

class Analyze : public Command {
 public:
  Description describe() const override {
    return {"analyze", "Count a log's trials by error code, and say whether the run was healthy",
            "autotune analyze resnet50.log"};
  }

  void declare(Flags& flags) override {
    flags.texts("logs", "LOG", paths_, "The logs, read as one; - is standard input");
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    const Analysis analysis = analyze(paths_);
    fmt::print(stderr, "{}", analysis.logs.warnings());
    fmt::print("{}", json_ ? to_json(analysis).pretty() + "\n" : to_text(analysis));
    return kExitDone;
  }

 private:
  std::vector<std::string> paths_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace autotune
