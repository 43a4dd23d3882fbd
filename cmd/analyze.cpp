#include <fmt/core.h>

#include "command.h"
#include "report/analysis.h"
#include "report/output_log.h"
#include "report/t4.h"
#include "support/error.h"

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
    flags.text("--t4", "FILE", t4_path_, "Write the trials in the T4 format; - is standard output");
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    std::optional<OutputLog> output;
    if (!t4_path_.empty() && output.emplace(t4_path_).is_among(paths_)) {
      throw InputError(t4_path_ + ": the results would replace their own log", "name another file");
    }
    T4Results results;
    const Analysis analysis = analyze(paths_, [&](const TrialRecord& trial) {
      if (output) results.add(trial);
    });
    if (output) output->write(results.text());
    fmt::print(stderr, "{}", analysis.logs.warnings());
    fmt::print(output && output->is_standard_output() ? stderr : stdout, "{}",
               json_ ? to_json(analysis).pretty() + "\n" : to_text(analysis));
    return kExitDone;
  }

 private:
  std::vector<std::string> paths_;
  std::string t4_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace autotune
