#include "report/tally.h"

#include <algorithm>
#include <numeric>

namespace autotune {
namespace {

TaskTally& tally_of(const std::string& task, TargetTally& target) {
  const auto [found, is_new] = target.task_positions.try_emplace(task, target.tasks.size());
  if (is_new) target.tasks.push_back({.task = task});
  return target.tasks[found->second];
}

// Before the failure is counted anywhere else.
void extend_streak(const Failure& failure, Place place, const TaskTally& task, TargetTally& target) {
  Streak& streak = target.streak;
  if (streak.length == 0) streak = {.start = place, .first_message = failure.message};
  if (task.last_trial <= target.histogram.trials() - streak.length) ++streak.tasks;
  if (task.histogram.successes() > 0) ++streak.in_proven_tasks;
  ++streak.length;
}

}  // namespace

int64_t Histogram::trials() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }

void Tally::add(const TrialRecord& trial, Place place) {
  const auto found = std::ranges::find(targets, trial.target, &TargetTally::target);
  TargetTally& target = found != targets.end() ? *found : targets.emplace_back(TargetTally{trial.target});
  TaskTally& task = tally_of(trial.task, target);
  if (const auto* failure = std::get_if<Failure>(&trial.outcome)) {
    extend_streak(*failure, place, task, target);
    task.last_message = failure->message;
  } else {
    target.streak = {};
  }
  for (Histogram* each : {&histogram, &target.histogram, &task.histogram})
    each->add(error_no_of(trial.outcome));
  task.name = trial.name;
  task.last_trial = target.histogram.trials();
}

}  // namespace autotune
