#include "report/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/winners.h"
#include "space/named_config.h"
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

std::string few_of(std::vector<std::string> names) {
  if (const size_t all = names.size(); all > kMaxNamedTasks) {
    names.resize(kMaxNamedTasks);
    names.push_back(fmt::format("and {} more", all - kMaxNamedTasks));
  }
  return joined(names, ", ");
}

Verdict judge_dispute(const TaskTally& task) {
  return {
      Kind::kDisputed, fmt::format("{} has no winner, as {}.", task.name, task.dispute.value()),
      "Give the task a \"reference\" and run \"autotune tune\" again. Until then, trust none of its configs.",
      task.last_failure};
}

std::string cure_for_wrong_answers(const TaskTally& task) {
  if (task.wrong_answers.front().against_config) {
    return "The task has no reference, so these outputs only differ from the default's, and either may be "
           "the "
           "wrong one. Give it a \"reference\" or a \"check\", or a wider \"tolerance\" if they differ by "
           "rounding.";
  }
  if (task.histogram.successes() == 0)
    return "No config was right, so look at what they share: the source, the arguments and the reference.";
  if (!task.is_users_kernel)
    return "Such a config never wins. If autotune generated the kernel, run \"autotune doctor\" to check the "
           "device.";
  return "Such a config never wins, but its fault may lie hidden in the others too. Mend the kernel, or add "
         "a "
         "constraint if it is not meant to handle those values, and run \"autotune tune\" again.";
}

Verdict judge_wrong_answers(const TaskTally& task) {
  const WrongAnswer& first = task.wrong_answers.front();
  const std::string config = first.config.is_object() ? config_text(first.config) : "";
  if (first.in_final) {
    return {Kind::kWrong,
            fmt::format("{} crashed or gave a wrong answer when {} was timed again, as in a race.", task.name,
                        config),
            cure_for_wrong_answers(task)};
  }
  return {Kind::kWrong,
          fmt::format("{} gave a wrong answer in {} of {}{}.{}", task.name,
                      std::ranges::count(task.wrong_answers, false, &WrongAnswer::in_final),
                      counted(task.histogram.trials(), "trial"),
                      config.empty() ? "" : ", first with " + config, quoting("first", first.message)),
          cure_for_wrong_answers(task), first.place};
}

// It speaks of a disputed task if there is one, and names the others.
std::optional<Verdict> find_wrong_answers(const TargetTally& target) {
  std::vector<const TaskTally*> tasks;
  for (const TaskTally& task : target.tasks) {
    if (task.dispute || !task.wrong_answers.empty()) tasks.push_back(&task);
  }
  if (tasks.empty()) return std::nullopt;
  std::ranges::stable_sort(tasks, {}, [](const TaskTally* task) { return !task->dispute; });
  Verdict verdict =
      tasks.front()->dispute ? judge_dispute(*tasks.front()) : judge_wrong_answers(*tasks.front());
  std::vector<std::string> others;
  for (size_t i = 1; i < tasks.size(); ++i) others.push_back(tasks[i]->name);
  if (!others.empty()) verdict.message += fmt::format(" There are wrong answers in {} too.", few_of(others));
  return verdict;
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
  const int64_t trials = target.present().trials();
  if (trials == 0) {
    return {Kind::kUnknown, "Only earlier versions of its kernels were tried.", "Resume with more trials."};
  }
  const int64_t tasks = std::ranges::count(target.tasks, false, &TaskTally::is_superseded);
  const std::string facts = fmt::format("No trial succeeded, of {} in {}", trials, counted(tasks, "task"));
  const std::string quote = quoting("first", streak.first_message);
  const std::optional<Place> example = streak.length > 0 ? std::optional(streak.start) : std::nullopt;
  if (trials < kManyFailures && tasks < kManyTasks && !streak.broke_off) {
    return {Kind::kUnknown, facts + ": too few to tell bad configs from a broken set-up." + quote,
            "Run \"autotune doctor\"; if it passes, resume with more trials.", example};
  }
  return {Kind::kEnvironment, facts + ", whatever the config." + quote,
          "Run \"autotune doctor\", mend what it finds, and resume. Longer time-outs will not help. If it "
          "passes, the fault is in what all the configs share, such as a kernel's source.",
          example};
}

std::optional<Verdict> find_stuck(const TargetTally& target) {
  constexpr const char* kCure = "Run \"autotune doctor\", mend or restart the device, and resume.";
  const Streak& streak = target.streak;
  // One or two tasks that never ran say nothing about the device.
  const bool is_telling = streak.in_proven_tasks >= kManyFailures || streak.tasks >= kManyTasks;
  // Nor do wrong answers, after each of which a known-good kernel still ran.
  const bool is_of_device = !target.is_from_results && 2 * streak.wrong_answers <= streak.length;
  if (is_telling && is_of_device &&
      target.present().chance_of_failing(streak.length) <= kLastStreakByChance) {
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
    if (task.histogram.successes() > 0 || task.is_superseded || !task.wrong_answers.empty()) continue;
    names.push_back(task.name);
    failures += task.histogram.failures();
    last = &task;
  }
  if (last == nullptr) return std::nullopt;
  const std::string facts =
      fmt::format("{} never succeeded in {}", few_of(names), counted(failures, "trial"));
  const std::string quote = quoting("last", last->last_message);
  if (target.present().chance_of_failing(failures) > kTaskByChance) {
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
Verdict judge_failures(const TargetTally& target, size_t tasks_in_log, std::vector<FailureRule>& rules) {
  const Histogram all = target.present();
  if (all.successes() == 0) return find_broken_source(target).value_or(judge_without_success(target));
  std::optional<Verdict> verdict = find_stuck(target);
  // A dead device fails whatever the search happened to be trying.
  const int64_t end = target.histogram.trials() + 1 - (verdict ? target.streak.length : 0);
  const std::optional<Verdict> failing = find_failing_tasks(target);
  if (!verdict) verdict = find_broken_source(target);
  if (verdict && failing && failing->kind == Kind::kTask) verdict->message += " Also, " + failing->message;
  if (!verdict) verdict = failing;
  for (const TaskTally& task : target.tasks) {
    if (task.is_superseded) continue;
    const std::vector<FailureRule> own = task.configs.rules(task.name, end, tasks_in_log);
    rules.insert(rules.end(), own.begin(), own.end());
    if (!verdict && task.wrong_answers.empty()) verdict = find_doomed_configs(task, own);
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
            return task.is_superseded ? 0 : task.histogram.failures();
          }).last_failure};
}

Verdict judge_target(const TargetTally& target, size_t tasks_in_log, std::vector<FailureRule>& rules) {
  Verdict verdict = judge_failures(target, tasks_in_log, rules);
  std::optional<Verdict> wrong = find_wrong_answers(target);
  if (!wrong) return verdict;
  // A kernel that answers has run, so the set-up works, unless it broke later.
  if (verdict.kind == Kind::kStuck || (verdict.kind == Kind::kEnvironment && target.streak.broke_off)) {
    verdict.message += " Also, " + wrong->message;
    return verdict;
  }
  if (verdict.kind == Kind::kTask) wrong->message += " Also, " + verdict.message;
  return *wrong;
}

Verdict judge_failed_start(const std::string& error) {
  const std::string quote = error.empty() ? "" : fmt::format(": \"{}\"", telling_line(error));
  return {
      Kind::kEnvironment, fmt::format("The last run stopped before its first trial{}.", quote),
      "Run \"autotune doctor\" with that run's --target, --device and --cc, mend what it finds, and resume."};
}

}  // namespace

std::string_view name_of(Verdict::Kind kind) {
  constexpr std::string_view kNames[] = {"healthy",  "unknown", "task",       "wrong",
                                         "disputed", "stuck",   "environment"};
  return kNames[static_cast<size_t>(kind)];
}

void advise_on_tvm(Verdict& verdict) {
  verdict.example.reset();
  if (verdict.kind == Kind::kHealthy) return;
  if (verdict.kind == Kind::kWrong) {
    verdict.next_step =
        "TVM does not use such a record. Check the model's outputs with the winners before you ship it.";
    return;
  }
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

void advise_on_results(Verdict& verdict) {
  verdict.example.reset();
  verdict.next_step =
      "These results do not say more. To see why a config fails, tune the kernel with autotune, or run it "
      "in the tool that wrote them.";
}

Verdict judge(const Tally& tally) {
  if (tally.start_error && tally.targets.empty()) return judge_failed_start(*tally.start_error);
  if (tally.targets.empty()) return {Kind::kUnknown, "There are no trials to judge by."};
  Histogram present;
  size_t tasks = 0;
  for (const TargetTally& target : tally.targets) {
    present += target.present();
    tasks += target.tasks.size();
  }
  Verdict worst = healthy(present);
  if (const int64_t earlier = tally.histogram.trials() - present.trials(); earlier > 0)
    worst.message += fmt::format(" That leaves out {} of earlier versions.", counted(earlier, "trial"));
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
