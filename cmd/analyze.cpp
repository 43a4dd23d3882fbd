#include <fmt/core.h>

#include "command.h"
#include "report/analysis.h"
#include "report/output_log.h"
#include "report/page.h"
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
    flags.text("--html", "FILE", html_path_, "Write the report as one web page; - is standard output");
    flags.text("--t4", "FILE", t4_path_, "Write the trials in the T4 format; - is standard output");
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    if (!html_path_.empty() && html_path_ == t4_path_) {
      throw InputError(html_path_ + ": --html and --t4 name the same file", "give each its own");
    }
    std::optional<OutputLog> page;
    if (!html_path_.empty() && page.emplace(html_path_).is_among(paths_)) {
      throw InputError(html_path_ + ": the page would replace its own log", "name another file");
    }
    std::optional<OutputLog> output;
    if (!t4_path_.empty() && output.emplace(t4_path_).is_among(paths_)) {
      throw InputError(t4_path_ + ": the results would replace their own log", "name another file");
    }
    T4Results results;
    History history;
    const Analysis analysis = analyze(paths_, [&](const TrialRecord& trial) {
      if (output) results.add(trial);
      if (page) history.add(trial);
    });
    if (output) output->write(results.text());
    if (page) page->write(to_html(analysis, history));
    fmt::print(stderr, "{}", analysis.logs.warnings());
    fmt::print(html_path_ == "-" || t4_path_ == "-" ? stderr : stdout, "{}",
               json_ ? to_json(analysis).pretty() + "\n" : to_text(analysis));
    return kExitDone;
  }

 private:
  std::vector<std::string> paths_;
  std::string html_path_;
  std::string t4_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace autotune
