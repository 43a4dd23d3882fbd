#include <fmt/core.h>

#include <algorithm>

#include "command.h"
#include "report/pruner.h"
#include "support/console.h"
#include "support/text.h"

namespace autotune {
namespace {

class Prune : public Command {
 public:
  Description describe() const override {
    return {"prune", "Shrink logs to the best trials of each task and target",
            "autotune prune resnet50.log -o resnet50.log --keep 5"};
  }

  void declare(Flags& flags) override {
    flags.texts("logs", "LOG", paths_, "The logs, read as one; - is standard input");
    flags.text("-o,--output", "FILE", output_path_,
               "The pruned log, which may be an input; - is standard output");
    flags.require("--output");
    flags.integer("--keep", 1, keep_, "Trials to keep of each task and target (default 1)");
    flags.force(force_);
    flags.flag("--json", json_, "Print the summary as JSON");
  }

  int run() override {
    Outputs outputs(force_);
    outputs.protect_inputs("log", paths_);
    outputs.lock(output_path_);
    const bool is_in_place = outputs.is_input(output_path_);
    Pruner pruner;
    const Logs logs = read_logs(paths_, [&](Place place, const LogLine& line) { pruner.add(place, line); });
    const Excerpt kept = pruner.prune(logs.standings, keep_.value_or(1), /*keeps_comments=*/is_in_place);
    const int64_t unreadable = std::ranges::count(logs.skipped, LineKind::kUnreadable, &SkippedLine::kind);
    const int64_t torn = std::ranges::count(logs.skipped, LineKind::kUnfinished, &SkippedLine::kind);
    const int64_t dropped = pruner.drops_unreadable_lines() ? unreadable : 0;
    print_note(logs.warnings());
    if (pruner.drops_unreadable_lines() && unreadable + torn > 0 && is_in_place && !force_) {
      throw InputError(fmt::format("{}: pruning it in place would lose {} that could not be read",
                                   output_path_, counted(unreadable + torn, "line")),
                       "name another file with -o, or give --force");
    }
    FileKind kind = pruner.file_kind(kept, logs);
    kind.may_replace_input = true;
    outputs.add(output_path_, kind, kept.text);
    outputs.commit(json_ ? summary_json(kept, pruner.trials(), logs)
                         : summary_text(kept, pruner.trials(), std::ssize(logs.skipped) - torn - dropped,
                                        dropped, torn));
    return kExitDone;
  }

 private:
  std::string summary_json(const Excerpt& kept, int64_t trials, const Logs& logs) const {
    Json json = Json::object({{"output", output_path_},
                              {"records", trials},
                              {"kept_records", kept.trials},
                              {"kept_lines", kept.lines}});
    logs.add_skipped_to(json);
    return json.pretty() + "\n";
  }

  static std::string summary_text(const Excerpt& kept, int64_t trials, int64_t copied, int64_t dropped,
                                  int64_t torn) {
    std::string text = fmt::format("Kept {} of {}, in {}.\n", kept.trials, counted(trials, "trial"),
                                   counted(kept.lines, "line"));
    if (copied > 0) text += fmt::format("Copied {} that could not be read.\n", counted(copied, "line"));
    if (dropped > 0) text += fmt::format("Dropped {} that TVM could not load.\n", counted(dropped, "line"));
    if (torn > 0) text += fmt::format("Dropped {}.\n", counted(torn, "unfinished last line"));
    return text;
  }

  std::vector<std::string> paths_;
  std::string output_path_;
  std::optional<int64_t> keep_;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> prune_command() { return std::make_unique<Prune>(); }

}  // namespace autotune
