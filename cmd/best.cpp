#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "command.h"
#include "deploy/knob_headers.h"
#include "deploy/matching.h"
#include "model_flags.h"
#include "report/output_log.h"
#include "report/pruner.h"
#include "report/winners.h"
#include "support/text.h"

namespace autotune {
namespace {

Winners winners_for(const Workload& workload, const Logs& logs) {
  Winners winners;
  // With no trial there is no target, and yet every task is missing.
  for (const std::string& target : logs.targets.empty() ? std::vector<std::string>(1) : logs.targets) {
    const auto run = logs.last_run.find(target);
    for (const Task& task : workload.tasks) {
      const Match match =
          match_task(task, target, logs.standings, run != logs.last_run.end() ? &run->second : nullptr);
      if (match.status == Match::Status::kHit) {
        winners.found.push_back({task.name, task.count, match.standing});
      } else {
        winners.missing.push_back(
            {task.name, task.key, target, match.status == Match::Status::kStale, match.reason});
      }
    }
  }
  return winners;
}

// By their spelling alone, as a task's data files may be gone.
void add_kernel_names(const RunRecord& run, std::set<std::string>& names) {
  const Json* tasks = run.workload.is_object() ? run.workload.find("tasks") : nullptr;
  if (tasks == nullptr || !tasks->is_array()) return;
  for (const Json& task : tasks->as_array()) {
    if (!task.is_object() || task.find("op") == nullptr || task.at("op") != Json("kernel")) continue;
    if (const Json* name = task.find("name"); name != nullptr && name->is_string())
      names.insert(name->as_string());
  }
}

void emit(std::vector<Winner> winners, const std::set<std::string>& kernel_names, const std::string& folder) {
  // Of a kernel that has been edited, the version that was tuned last.
  std::ranges::sort(winners, std::greater(), [](const Winner& w) { return w.standing->best()->place(); });
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<TunedKernel> kernels;
  std::vector<std::string> others;
  for (const auto& [name, count, standing] : winners) {
    if (!kernel_names.contains(name)) {
      others.push_back(printable(name));
    } else if (seen.emplace(name, standing->target()).second) {
      kernels.push_back({name, standing->target(), standing->best()->config});
    }
  }
  for (const std::string& path : write_knob_headers(kernels, folder)) fmt::print(stderr, "wrote {}\n", path);
  if (others.empty()) return;
  fmt::print(stderr,
             "not exported, as --emit is only for tasks that a \"run\" line or --workload gives as \"op\": "
             "\"kernel\": {}\n",
             joined(others, ", "));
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
               "Write the winning knobs of each of your own kernels as DIR/NAME.h");
    flags.text("--workload", "WORKLOAD", workload_path_,
               "Report the tasks of this workload or ONNX model: which are tuned, missing or stale");
    model_flags_.declare(flags);
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    const std::optional<OutputLog> output = open_output();
    const std::optional<Workload> workload = open_workload();
    Pruner pruner;
    std::set<std::string> kernel_names;
    for (const Task& task : workload ? workload->tasks : std::vector<Task>()) {
      if (task.kernel) kernel_names.insert(task.name);
    }
    const Logs logs = read_logs(paths_, [&](Place place, const LogLine& line) {
      if (output) pruner.add(place, line);
      const auto* run = line.record ? std::get_if<RunRecord>(&*line.record) : nullptr;
      if (run != nullptr && !workload) add_kernel_names(*run, kernel_names);
    });
    const Winners winners = workload ? winners_for(*workload, logs) : winners_of(logs);
    if (output) {
      std::vector<const Standing*> standings;
      for (const Winner& winner : winners.found) standings.push_back(winner.standing);
      output->write(pruner.winners(standings).text);
    }
    if (!emit_folder_.empty()) emit(winners.found, kernel_names, emit_folder_);
    fmt::print(stderr, "{}", logs.warnings());
    fmt::print(output && output->is_standard_output() ? stderr : stdout, "{}",
               json_ ? to_json(winners, logs).pretty() + "\n" : to_text(winners, logs));
    return winners.complete() ? kExitDone : kExitIncomplete;
  }

 private:
  std::optional<OutputLog> open_output() const {
    if (output_path_.empty()) return std::nullopt;
    OutputLog output(output_path_);
    if (output.is_among(paths_)) {
      throw InputError(output_path_ + ": the export would replace its own log",
                       "name another file, or shrink the log in place with \"autotune prune\"");
    }
    return output;
  }

  std::optional<Workload> open_workload() const {
    if (workload_path_.empty()) {
      model_flags_.refuse_if_given("no --workload names one");
      return std::nullopt;
    }
    if (workload_path_ == "-" && std::ranges::count(paths_, "-") > 0) {
      throw InputError("standard input cannot be both a log and the workload", "name a file for one of them");
    }
    return model_flags_.open_workload(workload_path_);
  }

  std::vector<std::string> paths_;
  std::string output_path_;
  std::string emit_folder_;
  std::string workload_path_;
  ModelFlags model_flags_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> best_command() { return std::make_unique<Best>(); }

}  // namespace autotune
