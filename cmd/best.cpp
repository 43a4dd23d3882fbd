#include <fmt/core.h>

#include <algorithm>

#include "command.h"
#include "compile/matching.h"
#include "export/emission.h"
#include "math_flag.h"
#include "measure/c_compiler.h"
#include "model_flags.h"
#include "report/one_math.h"
#include "report/pruner.h"
#include "report/winners.h"
#include "support/console.h"
#include "support/text.h"
#include "task/task_math.h"
#include "workload/kernel_history.h"

namespace autotune {
namespace {

Winners winners_for(const Workload& given, Math math, const Logs& logs, KernelHistory& history) {
  Winners winners;
  // With no trial there is no target, and yet every task is missing.
  for (const std::string& target : logs.targets.empty() ? std::vector<std::string>(1) : logs.targets) {
    const auto run = logs.last_run.find(target);
    const Workload workload =
        run != logs.last_run.end() ? under_math(given, math, run->second.device) : given;
    if (auto model = tuned_model(to_json(workload), target)) winners.models.push_back(std::move(*model));
    const std::map<std::string, KernelPlace> places = history.place(workload.tasks, target);
    for (Task task : workload.tasks) {
      if (task.kernel) task.key = places.at(task.name).key;
      Match match =
          match_task(task, target, logs.standings, run != logs.last_run.end() ? &run->second : nullptr);
      if (task.kernel && !places.at(task.name).change.empty())
        match = {Match::Status::kStale, nullptr, places.at(task.name).change};
      if (match.status == Match::Status::kHit) {
        const Result* best = run != logs.last_run.end() ? best_in_space(task, *match.standing, run->second)
                                                        : match.standing->best();
        winners.found.push_back({task.name, task.count, match.standing, best});
      } else {
        winners.missing.push_back(
            {task.name, task.key, target, match.status == Match::Status::kStale, match.reason});
      }
    }
  }
  return winners;
}

void withhold_suspects(Winners& winners, const KernelHistory& history) {
  std::erase_if(winners.found, [&](const Winner& winner) {
    const Standing& standing = *winner.standing;
    if (!history.has_suspect_default(standing.task())) return false;
    winners.missing.push_back({winner.name, standing.task(), standing.target(), false,
                               "the default is suspect: most configs differ from it; give the task a "
                               "\"reference\", and tune it again"});
    return true;
  });
}

// A task with nothing but wrong answers goes along, or its default would pass for untried.
std::vector<const Standing*> exported_standings(const Winners& winners, const Logs& logs) {
  std::vector<const Standing*> standings;
  for (const Winner& winner : winners.found) standings.push_back(winner.standing);
  for (const Winner& winner : winners.of_earlier_runs) standings.push_back(winner.standing);
  auto others = logs.of_earlier_runs;
  for (const MissingTask& task : winners.missing) others.emplace(task.task, task.target);
  for (const auto& [task, target] : others) {
    const Standing* standing = logs.standings.find(task, target);
    if (standing != nullptr && standing->best() == nullptr && !standing->disqualified().empty())
      standings.push_back(standing);
  }
  return standings;
}

// They come last, and leave the name of each present task to it, even if it has no result.
void emit_earlier_runs(const Winners& winners, Math asked, exported::Emission& emission) {
  for (const Winner& winner : winners.of_earlier_runs) {
    const Math math = math_in_name(winner.name);
    if (math != Math::kFloat32 && math != asked) continue;
    const std::string plain = name_without_math(winner.name);
    const bool is_taken = std::ranges::any_of(winners.models, [&](const TunedModel& model) {
      return model.target == winner.standing->target() &&
             std::ranges::count(model.tasks, plain, name_without_math) > 0;
    });
    emission.add(
        {is_taken ? plain + "_earlier" + math_suffix(math) : winner.name, winner.standing, winner.best});
  }
}

class Best : public Command {
 public:
  Description describe() const override {
    return {"best", "Print each task's best config, or export them as a small log",
            "autotune best resnet50.log --workload resnet50.json -o best.log"};
  }

  void declare(Flags& flags) override {
    flags.texts("logs", "LOG", paths_, "The logs, read as one; - is standard input");
    flags.text("-o,--output", "FILE", output_path_, "Write the winning lines as a log; - is standard output");
    flags.text("--emit", "DIR", emit_folder_,
               "Write the winners ready to link, and the macros of each of your own kernels as DIR/NAME.h");
    flags.text("--cc", "PROGRAM", compiler_,
               "The C compiler for --emit (default: cc, or Debian's cross-compiler for the target)");
    flags.text("--workload", "WORKLOAD", workload_path_,
               "Report the tasks of this workload or ONNX model: which are tuned, missing or stale");
    math_.declare(flags,
                  "Take the winners that were tuned with this --math; --emit writes no others that round");
    model_flags_.declare(flags);
    flags.force(force_);
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    Outputs outputs(force_);
    outputs.protect_inputs("log", paths_);
    outputs.protect_inputs("workload", {workload_path_});
    const bool has_output = !output_path_.empty();
    if (has_output) outputs.lock(output_path_);
    if (!emit_folder_.empty()) outputs.claim_folder(emit_folder_);
    model_flags_.fall_back_on_files(paths_, workload_path_);
    const std::optional<Workload> workload = open_workload();
    Pruner pruner;
    KernelHistory history;
    exported::Emission emission;
    if (workload) emission.learn_tasks(*workload);
    const Logs logs = read_logs(paths_, [&](Place place, const LogLine& line) {
      if (has_output) pruner.add(place, line);
      if (line.kind == LineKind::kRecord) history.add(line.record.value());
      if (!emit_folder_.empty() && line.kind == LineKind::kRecord) emission.learn_tasks(line.record.value());
    });
    Winners winners =
        workload ? winners_for(*workload, math_.value(), logs, history) : winners_in_one_math(logs);
    withhold_suspects(winners, history);
    if (has_output) {
      const Excerpt excerpt = pruner.winners(exported_standings(winners, logs));
      outputs.add(output_path_, pruner.file_kind(excerpt, logs), excerpt.text);
    }
    bool is_complete = winners.complete();
    std::string news;
    if (!emit_folder_.empty()) {
      for (const Winner& winner : winners.found) emission.add({winner.name, winner.standing, winner.best});
      emit_earlier_runs(winners, math_.value(), emission);
      is_complete &= emission.write(logs.last_run, {outputs, emit_folder_, compiler_},
                                    [&](const std::string& line) { news += printable(line) + "\n"; });
    }
    print_note(logs.warnings());
    outputs.commit(json_ ? to_json(winners, logs).pretty() + "\n" : to_text(winners, logs));
    print_note(news);
    return is_complete ? kExitDone : kExitIncomplete;
  }

 private:
  Winners winners_in_one_math(const Logs& logs) const {
    Winners winners = winners_of(logs);
    for (const Math other : keep_one_math(winners, math_.value()))
      print_note(fmt::format("note: some tasks were also tuned with --math {}; give that to see them\n",
                             name_of(other)));
    if (!emit_folder_.empty()) withhold_unasked_math(winners, math_.value());
    return winners;
  }

  std::optional<Workload> open_workload() const {
    if (workload_path_.empty()) {
      model_flags_.refuse_if_given("no --workload names one");
      return std::nullopt;
    }
    if (workload_path_ == "-" && std::ranges::count(paths_, "-") > 0) {
      throw InputError("standard input cannot be both a log and the workload", "name a file for one of them");
    }
    return model_flags_.open_workload(workload_path_, math_.value());
  }

  std::vector<std::string> paths_;
  std::string output_path_;
  std::string emit_folder_;
  std::string compiler_ = kUsualCompiler;
  std::string workload_path_;
  MathFlag math_;
  ModelFlags model_flags_;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> best_command() { return std::make_unique<Best>(); }

}  // namespace autotune
