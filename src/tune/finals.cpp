#include "tune/finals.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr size_t kMostLeaders = 4;
constexpr size_t kFewestLeaders = 2;
constexpr double kWithinNoise = 1.1;  // a config further behind the best cannot win

constexpr double kShareOfRun = 0.06;
constexpr Seconds kShortestUsual = 0.05;
constexpr Seconds kLongestUsual = 2;
constexpr double kMostStretch = 2;  // of the usual duration, where time is left over
constexpr double kSafety = 0.8;     // a comparison that meets the deadline is lost whole

}  // namespace

Finals::Finals(Campaign& campaign) : campaign_(campaign) {
  for (const TaskSummary& task : campaign.task_summaries()) {
    incumbents_.push_back(task.seconds ? std::optional(task.config) : std::nullopt);
  }
}

std::vector<size_t> Finals::owed() const {
  const std::deque<TaskSearch>& searches = campaign_.searches();
  std::vector<size_t> tasks;
  for (size_t i = 0; i < searches.size(); ++i) {
    const TaskSearch& search = searches[i];
    if (search.trials - search.failures >= 2 && campaign_.standing(search)->has_trials_since_final()) {
      tasks.push_back(i);
    }
  }
  std::ranges::stable_sort(tasks, std::greater(), [&](size_t i) { return searches[i].prospect.latency(); });
  return tasks;
}

std::vector<Config> Finals::finalists(size_t task) const {
  const Standing& standing = *campaign_.standing(campaign_.searches()[task]);
  std::vector<Config> configs;
  for (const Result* result : standing.ranking()) {
    const bool contends = result->seconds() <= kWithinNoise * *standing.best_seconds();
    if (configs.size() >= (contends ? kMostLeaders : kFewestLeaders)) break;
    configs.push_back(result->config);
  }
  const auto invite = [&](const Config& config) {
    if (std::ranges::find(configs, config) == configs.end()) configs.push_back(config);
  };
  if (incumbents_[task]) invite(*incumbents_[task]);
  if (const Result* result = standing.default_result()) invite(result->config);
  return configs;
}

Seconds Finals::time_needed(Seconds run_length) const {
  const std::vector<size_t> tasks = owed();
  return preparation(tasks) + static_cast<double>(tasks.size()) * usual_duration(run_length);
}

Seconds Finals::duration(const std::vector<size_t>& waiting, Seconds run_length,
                         std::optional<Seconds> left) const {
  const Seconds usual = usual_duration(run_length);
  if (!left) return usual;
  const Seconds share = (*left - preparation(waiting)) / static_cast<double>(waiting.size());
  return std::clamp(kSafety * share, usual / kMostStretch, usual * kMostStretch);
}

Seconds Finals::usual_duration(Seconds run_length) const {
  const Seconds share = kShareOfRun * run_length / static_cast<double>(campaign_.searches().size());
  return std::clamp(share, kShortestUsual, kLongestUsual);
}

// A finalist is built and checked again, which costs about as much as a trial.
Seconds Finals::preparation(const std::vector<size_t>& tasks) const {
  Seconds total = 0;
  for (const size_t task : tasks)
    total += (kMostLeaders + 1) * campaign_.searches()[task].prospect.trial_cost();
  return total;
}

}  // namespace autotune
