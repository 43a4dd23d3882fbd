#include "report/page_history.h"

namespace autotune {
namespace {

constexpr size_t kMaxBuckets = 240;  // even, so that they pair up
constexpr size_t kMaxSteps = 128;

void double_width(Timeline& timeline) {
  std::vector<Histogram> wider(timeline.buckets.size() / 2);
  for (size_t i = 0; i < timeline.buckets.size(); ++i) wider[i / 2] += timeline.buckets[i];
  timeline.buckets = std::move(wider);
  timeline.width *= 2;
}

// Drops the step that gained least, so that the curve keeps its shape however often this is done.
void thin(std::vector<TaskHistory::Improvement>& steps) {
  const auto gain = [&](size_t i) { return steps[i - 1].seconds / steps[i + 1].seconds; };
  size_t least = 1;
  for (size_t i = 2; i + 1 < steps.size(); ++i) {
    if (gain(i) < gain(least)) least = i;
  }
  steps.erase(steps.begin() + static_cast<ptrdiff_t>(least));
}

}  // namespace

void Timeline::add(const TrialRecord& trial) {
  if (trials == width * std::ssize(buckets)) {
    if (buckets.size() == kMaxBuckets) double_width(*this);
    buckets.emplace_back();
  }
  buckets.back().add(trial);
  ++trials;
}

void History::add(const TrialRecord& trial) {
  TargetHistory& target = targets[trial.target];
  target.timeline.add(trial);

  // As in log/standings.h, only the newest space version counts, and a record that states none fits any.
  TaskHistory& task = target.tasks[trial.task];
  if (trial.space_version != 0) {
    if (trial.space_version < task.space_version) return;
    if (task.space_version != 0 && trial.space_version > task.space_version) task = {};
    task.space_version = trial.space_version;
  }
  ++task.trials;
  const auto* timing = std::get_if<Timing>(&trial.outcome);
  if (timing == nullptr) return;
  const Seconds seconds = timing->seconds();
  task.knobs.add(trial.config, seconds, room_for_values);
  if (task.steps.empty() || seconds < task.steps.back().seconds) task.steps.push_back({task.trials, seconds});
  if (task.steps.size() > kMaxSteps) thin(task.steps);
}

}  // namespace autotune
