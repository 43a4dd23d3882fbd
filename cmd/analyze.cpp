#include "command.h"
#include "report/analysis.h"
#include "report/page.h"
#include "report/t4.h"
#include "support/console.h"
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
    flags.flag("--fail-on-wrong", fails_on_wrong_, "Exit 1 if a kernel gave a wrong answer");
    flags.force(force_);
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    Outputs outputs(force_);
    outputs.protect_inputs("log", paths_);
    const bool has_page = !html_path_.empty();
    const bool has_t4 = !t4_path_.empty();
    if (has_page) outputs.claim(html_path_, kPageFile);
    if (has_t4) outputs.claim(t4_path_, kT4File);
    T4Results results;
    History history;
    const Analysis analysis = analyze(paths_, [&](const TrialRecord& trial) {
      if (has_t4) results.add(trial);
      if (has_page) history.add(trial);
    });
    if (has_t4) outputs.add(t4_path_, kT4File, results.text(analysis.logs));
    if (has_page) outputs.add(html_path_, kPageFile, to_html(analysis, history));
    print_note(analysis.logs.warnings());
    outputs.commit(json_ ? to_json(analysis).pretty() + "\n" : to_text(analysis));
    return fails_on_wrong_ && analysis.tally.wrong_answers() > 0 ? kExitIncomplete : kExitDone;
  }

 private:
  std::vector<std::string> paths_;
  std::string html_path_;
  std::string t4_path_;
  bool fails_on_wrong_ = false;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace autotune
