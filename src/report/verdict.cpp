#include "report/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/logs.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Verdict::Kind;

// Failures in a row, or tasks among them, that no run of bad configs is likely to explain.
constexpr int64_t kManyFailures = 8;
constexpr int64_t kManyTasks = 3;
// A streak is put down to luck above these chances. Every log ends in some streak, so its bar is high.
constexpr double kLastStreakByChance = 1e-4;
constexpr double kTaskByChance = 0.05;
constexpr double kMostOrdinaryFailureShare = 0.9;
constexpr size_t kMaxNamedTasks = 5;

std::string quoting(std::string_view which, const std::string& message) {
  return message.empty() ? "" : fmt::format(" The {} failure says: \"{}\".", which, telling_line(message));
}

// A broken compiler would have ended the run, so these failures are errors in the source.
std::optional<Verdict> find_broken_source(const TargetTally& target) {
  if (target.streak.broke_off) return std::nullopt;
  for (const TaskTally& task : target.tasks) {
    if (!task.is_users_kernel || task.is_superseded || !task.never_compiled()) continue;
    return Verdict{Kind::kTask,
                   fmt::format("{} never compiled in {}.{}", task.name,
                               counted(task.histogram.trials(), "trial"), quoting("last", task.last_message)),
                   "Mend its source and run \"autotune tune\" again; \"resume\" would use the log's copy.",
                   task.last_failure};
  }
  return std::nullopt;
}

Verdict judge_without_success(const TargetTally& target) {
  const Streak& streak = target.streak;
  const std::string facts =
      fmt::format("No trial succeeded, of {} in {}", streak.length, counted(streak.tasks, "task"));
  const std::string quote = quoting("first", streak.first_message);
  if (streak.length < kManyFailures && streak.tasks < kManyTasks && !streak.broke_off) {
    return {Kind::kUnknown, facts + ": too few to tell bad configs from a broken set-up." + quote,
            "Run \"autotune doctor\"; if it passes, resume with more trials.", streak.start};
  }
  return {Kind::kEnvironment, facts + ", whatever the config." + quote,
          "Run \"autotune doctor\", mend what it finds, and resume. Longer time-outs will not help. If it "
          "passes, the fault is in what all the configs share, such as a kernel's source.",
          streak.start};
}

std::optional<Verdict> find_stuck(const TargetTally& target) {
  constexpr const char* kCure = "Run \"autotune doctor\", mend or restart the device, and resume.";
  const Streak& streak = target.streak;
  // One or two tasks that never ran say nothing about the device.
  const bool is_telling = streak.in_proven_tasks >= kManyFailures || streak.tasks >= kManyTasks;
  if (is_telling && target.chance_of_failing(streak.length) <= kLastStreakByChance) {
    return Verdict{Kind::kStuck,
                   fmt::format("Kernels ran, and then the last {} trials all failed, {} {}, which cost {}.{}",
                               streak.length, streak.tasks == 1 ? "all in" : "starting in", streak.first_task,
                               format_seconds(streak.seconds), quoting("first such", streak.first_message)),
                   kCure, streak.start, streak.start};
  }
  if (!streak.broke_off) return std::nullopt;
  return Verdict{Kind::kStuck,
                 "Kernels ran, and then the run stopped at a fault of the environment." +
                     quoting("last", streak.last_message),
                 kCure, streak.broke_off, streak.broke_off};
}

std::optional<Verdict> find_failing_tasks(const TargetTally& target) {
  std::vector<std::string> names;
  int64_t failures = 0;
  const TaskTally* last = nullptr;
  for (const TaskTally& task : target.tasks) {
    if (task.histogram.successes() > 0 || task.is_superseded) continue;
    names.push_back(task.name);
    failures += task.histogram.failures();
    last = &task;
  }
  if (last == nullptr) return std::nullopt;
  if (const size_t all = names.size(); all > kMaxNamedTasks) {
    names.resize(kMaxNamedTasks);
    names.push_back(fmt::format("and {} more", all - kMaxNamedTasks));
  }
  const std::string facts =
      fmt::format("{} never succeeded in {}", joined(names, ", "), counted(failures, "trial"));
  const std::string quote = quoting("last", last->last_message);
  if (target.chance_of_failing(failures) > kTaskByChance) {
    return Verdict{Kind::kUnknown, facts + ": too few to rule out bad luck." + quote,
                   "Resume with more trials.", last->last_failure};
  }
  return Verdict{Kind::kTask, facts + ", while other tasks ran." + quote,
                 "The set-up works; look at the task's size or source.", last->last_failure};
}

// A task whose trials mostly fail because of some values of its knobs.
std::optional<Verdict> find_doomed_configs(const TaskTally& task, const std::vector<FailureRule>& rules) {
  int64_t explained = 0;
  for (const FailureRule& rule : rules) explained += rule.explained;
  if (2 * explained <= task.histogram.trials()) return std::nullopt;
  return Verdict{Kind::kTask,
                 fmt::format("{} of the {} trials of {} failed, and the failures follow its configs.",
                             task.histogram.failures(), task.histogram.trials(), task.name),
                 "The set-up works. Leave out the knob values that predict failure, or add a constraint.",
                 task.last_failure};
}

Verdict healthy(const Histogram& all) {
  if (all.failures() == 0)
    return {Kind::kHealthy, fmt::format("No failure in {}.", counted(all.trials(), "trial"))};
  return {Kind::kHealthy,
          fmt::format(
              "Every task has a result; {} of {} trials failed and cost {}, the ordinary price of searching.",
              all.failures(), all.trials(), format_seconds(all.seconds_lost()))};
}

// Adds the target's rules to `rules`.
Verdict judge_target(const TargetTally& target, size_t tasks_in_log, std::vector<FailureRule>& rules) {
  const Histogram& all = target.histogram;
  if (all.successes() == 0) return find_broken_source(target).value_or(judge_without_success(target));
  std::optional<Verdict> verdict = find_stuck(target);
  // A dead device fails whatever the search happened to be trying.
  const int64_t end = all.trials() + 1 - (verdict ? target.streak.length : 0);
  const std::optional<Verdict> failing = find_failing_tasks(target);
  if (!verdict) verdict = find_broken_source(target);
  if (verdict && failing && failing->kind == Kind::kTask) verdict->message += " Also, " + failing->message;
  if (!verdict) verdict = failing;
  for (const TaskTally& task : target.tasks) {
    if (task.is_superseded) continue;
    const std::vector<FailureRule> own = task.configs.rules(task.name, end, tasks_in_log);
    rules.insert(rules.end(), own.begin(), own.end());
    if (!verdict) verdict = find_doomed_configs(task, own);
  }
  if (verdict) return *verdict;
  if (static_cast<double>(all.failures()) <= kMostOrdinaryFailureShare * static_cast<double>(all.trials()))
    return healthy(all);
  return {Kind::kUnknown,
          fmt::format("Every task has a result, but {} of {} trials failed: more than searching usually "
                      "costs, and no knob explains it.",
                      all.failures(), all.trials()),
          "Replay a failure: if it passes now, the device is unreliable.",
          std::ranges::max(target.tasks, {}, [](const TaskTally& task) {
            return task.histogram.failures();
          }).last_failure};
}

Verdict judge_failed_start(const std::string& error) {
  const std::string quote = error.empty() ? "" : fmt::format(": \"{}\"", telling_line(error));
  return {
      Kind::kEnvironment, fmt::format("The last run stopped before its first trial{}.", quote),
      "Run \"autotune doctor\" with that run's --target, --device and --cc, mend what it finds, and resume."};
}

}  // namespace

std::string_view name_of(Verdict::Kind kind) {
  constexpr std::string_view kNames[] = {"healthy", "unknown", "task", "stuck", "environment"};
  return kNames[static_cast<size_t>(kind)];
}

void advise_on_tvm(Verdict& verdict) {
  verdict.example.reset();
  if (verdict.kind == Kind::kHealthy) return;
  constexpr const char* kMislabels =
      " Do not trust the codes: TVM stores crashes as time-outs, and AutoTVM most time-outs as 4.";
  switch (verdict.kind) {
    case Kind::kEnvironment:
      verdict.next_step =
          "Build and run one kernel outside the tuner, to see the real error. Longer time-outs will not "
          "help.";
      break;
    case Kind::kStuck:
      verdict.next_step =
          "Restart the device or its RPC server; if that task still fails alone, the task is at fault.";
      break;
    default: verdict.next_step = "Tune with TVM's debug output on; only that says why a trial failed.";
  }
  verdict.next_step += kMislabels;
}

Verdict judge(const Tally& tally) {
  if (tally.start_error && tally.targets.empty()) return judge_failed_start(*tally.start_error);
  if (tally.targets.empty()) return {Kind::kUnknown, "There are no trials to judge by."};
  Verdict worst = healthy(tally.histogram);
  size_t tasks = 0;
  for (const TargetTally& target : tally.targets) tasks += target.tasks.size();
  std::vector<FailureRule> rules;
  for (const TargetTally& target : tally.targets) {
    Verdict verdict = judge_target(target, tasks, rules);
    if (verdict.kind <= worst.kind) continue;
    if (tally.targets.size() > 1) verdict.message = fmt::format("On {}: {}", target.target, verdict.message);
    worst = std::move(verdict);
  }
  if (tally.start_error) worst.message += " " + judge_failed_start(*tally.start_error).message;
  worst.rules = std::move(rules);
  return worst;
}

}  // namespace autotune
