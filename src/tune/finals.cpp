#include "tune/finals.h"

#include <algorithm>

#include "log/intervals.h"

namespace autotune {
namespace {

constexpr size_t kMostLeaders = 4;
constexpr size_t kFewestLeaders = 2;
constexpr double kWithinNoise = 1.1;  // a config further behind the best cannot win

// A task's final takes one round, and its part of this share of the run for further rounds.
constexpr double kShareOfRun = 0.03;
constexpr Seconds kLongestExtra = 0.5;
constexpr double kMostStretch = 2;  // where time is left over

}  // namespace

Finals::Finals(TuningState& state) : state_(state) {
  for (const TaskSummary& task : state.task_summaries()) {
    incumbents_.push_back(task.seconds ? std::optional(task.config) : std::nullopt);
  }
}

std::vector<size_t> Finals::owed() const {
  const std::deque<TaskSearch>& searches = state_.searches();
  std::vector<size_t> tasks;
  for (size_t i = 0; i < searches.size(); ++i) {
    const TaskSearch& search = searches[i];
    if (search.trials - search.failures >= 2 && state_.standing(search)->has_trials_since_final()) {
      tasks.push_back(i);
    }
  }
  std::ranges::stable_sort(tasks, std::greater(), [&](size_t i) { return searches[i].stats.latency(); });
  return tasks;
}

std::vector<Config> Finals::finalists(size_t task) const {
  const Standing& standing = *state_.standing(state_.searches()[task]);
  const std::vector<const Result*> ranking = standing.ranking();
  std::vector<Config> configs;
  for (const Result* result : ranking) {
    const bool contends = result->seconds() <= kWithinNoise * *standing.best_seconds();
    if (configs.size() >= (contends ? kMostLeaders : kFewestLeaders)) break;
    configs.push_back(result->config);
  }
  const auto invite = [&](const Config& config) {
    if (std::ranges::find(configs, config) == configs.end()) configs.push_back(config);
  };
  for (const Result* leader : leaders_by_size(ranking)) invite(leader->config);
  if (incumbents_[task]) invite(*incumbents_[task]);
  if (const Result* result = standing.default_result()) invite(result->config);
  return configs;
}

Seconds Finals::time_needed(std::span<const size_t> tasks, Seconds run_length) const {
  const std::deque<TaskSearch>& searches = state_.searches();
  const Seconds extra =
      std::min(kShareOfRun * run_length / static_cast<double>(searches.size()), kLongestExtra);
  Seconds total = 0;
  for (const size_t task : tasks) {
    const TaskSearch& search = searches[task];
    // With many devices a trial costs the run little, but a final has only one of them. Where sizes vary, a
    // final leaves out most of what a trial costs.
    const bool is_known = !search.timed_sizes.empty() && search.run_cost > 0;
    const Seconds turn = is_known ? search.run_cost : std::max(search.stats.trial_cost(), search.run_cost);
    total += static_cast<double>(kMostLeaders + 1 + search.timed_sizes.size()) * turn + extra;
  }
  return total;
}

Seconds Finals::duration(std::span<const size_t> waiting, Seconds run_length,
                         std::optional<Seconds> left) const {
  const double stretch = left ? std::min(*left / time_needed(waiting, run_length), kMostStretch) : 1;
  return stretch * time_needed(waiting.first(1), run_length);
}

}  // namespace autotune
