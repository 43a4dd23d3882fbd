#include "report/verdict.h"

#include <fmt/core.h>

#include <cmath>

#include "report/logs.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Verdict::Kind;

// Failures in a row, or tasks among them, that no run of bad configs is likely to explain.
constexpr int64_t kManyFailures = 8;
constexpr int64_t kManyTasks = 3;
// A streak is put down to luck above these chances. Every log ends in some streak, so its bar is high.
constexpr double kStreakByChance = 1e-4;
constexpr double kTaskByChance = 0.05;
constexpr double kMostOrdinaryFailureShare = 0.9;
constexpr size_t kMaxNamedTasks = 5;

// Of `length` failures in a row, at the rate of the target's other trials (by Laplace's rule).
double chance_of_failing(int64_t length, const Histogram& all) {
  const auto other_failures = static_cast<double>(all.failures() - length);
  const auto other_trials = static_cast<double>(all.trials() - length);
  return std::pow((other_failures + 1) / (other_trials + 2), length);
}

std::string quoting(std::string_view which, const std::string& message) {
  if (message.empty()) return {};
  return fmt::format(" The {} failure says: {}", which, message.substr(0, message.find('\n')));
}

Verdict judge_without_success(const TargetTally& target) {
  const Streak& streak = target.streak;
  const std::string facts =
      fmt::format("No trial succeeded, of {} in {}", streak.length, counted(streak.tasks, "task"));
  const std::string quote = quoting("first", streak.first_message);
  if (streak.length < kManyFailures && streak.tasks < kManyTasks) {
    return {Kind::kUnknown, facts + ": too few to tell bad configs from a broken set-up." + quote};
  }
  return {Kind::kEnvironment, facts + ", whatever the config. Check the device and the compiler." + quote};
}

std::optional<Verdict> find_stuck(const TargetTally& target) {
  const Streak& streak = target.streak;
  // One or two tasks that never ran say nothing about the device.
  const bool is_telling = streak.in_proven_tasks >= kManyFailures || streak.tasks >= kManyTasks;
  if (!is_telling || chance_of_failing(streak.length, target.histogram) > kStreakByChance)
    return std::nullopt;
  return Verdict{
      Kind::kStuck,
      fmt::format("Kernels ran, and then the last {} trials all failed. Check the device, then resume.{}",
                  streak.length, quoting("first such", streak.first_message)),
      streak.start};
}

std::optional<Verdict> find_failing_tasks(const TargetTally& target) {
  std::vector<std::string> names;
  int64_t failures = 0;
  std::string message;
  for (const TaskTally& task : target.tasks) {
    if (task.histogram.successes() > 0) continue;
    names.push_back(task.name);
    failures += task.histogram.failures();
    message = task.last_message;
  }
  if (names.empty()) return std::nullopt;
  if (const size_t all = names.size(); all > kMaxNamedTasks) {
    names.resize(kMaxNamedTasks);
    names.push_back(fmt::format("and {} more", all - kMaxNamedTasks));
  }
  const std::string facts =
      fmt::format("{} never succeeded in {}", joined(names, ", "), counted(failures, "trial"));
  if (chance_of_failing(failures, target.histogram) > kTaskByChance) {
    return Verdict{Kind::kUnknown, facts + ": too few to rule out bad luck." + quoting("last", message)};
  }
  return Verdict{Kind::kTask, facts + ", while other tasks ran." + quoting("last", message)};
}

Verdict healthy(const Histogram& all) {
  if (all.failures() == 0)
    return {Kind::kHealthy, fmt::format("No failure in {}.", counted(all.trials(), "trial"))};
  return {Kind::kHealthy,
          fmt::format("Every task has a result; {} of {} trials failed, the ordinary cost of searching.",
                      all.failures(), all.trials())};
}

Verdict judge_target(const TargetTally& target) {
  if (target.histogram.successes() == 0) return judge_without_success(target);
  if (std::optional<Verdict> verdict = find_stuck(target)) return *verdict;
  if (std::optional<Verdict> verdict = find_failing_tasks(target)) return *verdict;
  const Histogram& all = target.histogram;
  if (static_cast<double>(all.failures()) > kMostOrdinaryFailureShare * static_cast<double>(all.trials())) {
    return {
        Kind::kUnknown,
        fmt::format("Every task has a result, but {} of {} trials failed: more than searching usually costs.",
                    all.failures(), all.trials())};
  }
  return healthy(all);
}

}  // namespace

std::string_view name_of(Verdict::Kind kind) {
  constexpr std::string_view kNames[] = {"healthy", "unknown", "task", "stuck", "environment"};
  return kNames[static_cast<size_t>(kind)];
}

Verdict judge(const Tally& tally) {
  if (tally.targets.empty()) return {Kind::kUnknown, "There are no trials to judge by."};
  Verdict worst = healthy(tally.histogram);
  for (const TargetTally& target : tally.targets) {
    Verdict verdict = judge_target(target);
    if (verdict.kind <= worst.kind) continue;
    if (tally.targets.size() > 1) verdict.message = fmt::format("On {}: {}", target.target, verdict.message);
    worst = std::move(verdict);
  }
  return worst;
}

}  // namespace autotune
