#include <fmt/core.h>

#include "command.h"
#include "report/comparison.h"
#include "support/console.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

class Compare : public Command {
 public:
  Description describe() const override {
    return {"compare", "Set two logs' best times side by side, and fail if a task got slower",
            "autotune compare resnet50.log new.log --fail-over 5%"};
  }

  void declare(Flags& flags) override {
    flags.text("old", "OLD", old_path_, "The log to compare with; - is standard input");
    flags.text("new", "NEW", new_path_, "The log to judge");
    flags.percentage("--fail-over", options_.limit,
                     "Exit 1 if a task is slower by more than this, such as 5%, or is lost");
    flags.flag("--fail-on-wrong", fails_on_wrong_, "Exit 1 if a kernel in NEW gave a wrong answer");
    flags.text("--target", "TEXT", options_.target, "Compare only the targets whose names hold this text");
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    if (old_path_ == "-" && new_path_ == "-")
      throw InputError("standard input cannot be both logs", "name a file for one of them");
    const Analysis old_log = analyze({old_path_});
    const Analysis new_log = analyze({new_path_});
    const Comparison comparison = compare(old_log, new_log, options_);
    if (comparison.sections.empty() && !options_.target.empty()) {
      throw InputError(fmt::format("--target: neither log has a target with \"{}\" in its name",
                                   printable(options_.target)),
                       "leave it out to see their targets");
    }
    print_note(old_log.logs.warnings() + new_log.logs.warnings());
    if (old_log.logs.targets.empty())
      print_note(
          printable("autotune: warning: " + display_name(old_path_) + " has no trials to compare with") +
          "\n");
    print_result(json_ ? with_skipped(to_json(comparison), old_log.logs, new_log.logs).pretty() + "\n"
                       : to_text(comparison));
    const bool fails = comparison.has_regression() || (fails_on_wrong_ && comparison.wrong_answers > 0);
    return fails ? kExitIncomplete : kExitDone;
  }

 private:
  static Json with_skipped(Json report, const Logs& old_logs, const Logs& new_logs) {
    Logs both{.paths = {old_logs.paths.front(), new_logs.paths.front()}, .skipped = old_logs.skipped};
    for (const SkippedLine& line : new_logs.skipped) both.skipped.emplace_back(line).place.log = 1;
    both.add_skipped_to(report);
    return report;
  }

  std::string old_path_;
  std::string new_path_;
  CompareOptions options_;
  bool fails_on_wrong_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<Compare>(); }

}  // namespace autotune
