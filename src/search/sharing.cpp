#include "search/sharing.h"

#include <algorithm>
#include <cmath>

namespace autotune {
namespace {

// After n trials, about kRegret / (n + kHeadStart) of a task's time is still to be won.
constexpr double kRegret = 2;
constexpr double kHeadStart = 8;
// A part of the gain of the last few trials is expected to come again.
constexpr size_t kRecentTrials = 24;
constexpr double kMomentum = 0.2;

constexpr double kSmallestRealGain = 0.015;
constexpr size_t kTrialsWithoutGain = 64;
constexpr double kConvergedDiscount = 0.25;
constexpr double kUnsolvedPremium = 10;

// Of an average task's weight, so that even a negligible task gets a batch or two.
constexpr double kLeastTaskWeight = 0.1;
// With no budget, a task gets so many trials, and more while a minute of them saves 2% of the total.
constexpr size_t kFewestTrials = 8;
constexpr double kLeastGainPerSecond = 0.02 / 60;

// What a trial is taken to make before any has been charged.
constexpr double kTypicalCalls = 10;

double received(const SearchStats& task, Sharing sharing) {
  const auto under_way = static_cast<double>(task.under_way());
  return sharing == Sharing::kEvenTime ? task.spent() + under_way * task.trial_cost()
                                       : static_cast<double>(task.trials()) + under_way;
}

}  // namespace

void SearchStats::record(std::optional<Seconds> seconds) {
  const Seconds before = best_after_.empty() ? INFINITY : best_after_.back();
  best_after_.push_back(std::min(before, seconds.value_or(INFINITY)));
  if (best_after_.back() < best_after_[last_gain_] * (1 - kSmallestRealGain)) last_gain_ = trials() - 1;
}

std::optional<Seconds> SearchStats::latency() const {
  if (best_after_.empty() || std::isinf(best_after_.back())) return std::nullopt;
  return static_cast<double>(count_) * best_after_.back();
}

bool SearchStats::converged() const { return trials() > last_gain_ + kTrialsWithoutGain; }

Seconds SearchStats::trial_cost() const {
  const Seconds typical = typical_build_ + (latency() ? kTypicalCalls * best_after_.back() : 0);
  return (spent_ + typical) / static_cast<double>(std::max<size_t>(trials(), 1));
}

double SearchStats::gain_per_trial() const {
  double gain = kRegret / std::pow(static_cast<double>(trials() + under_way_) + kHeadStart, 2);
  if (latency()) {
    const Seconds earlier = best_after_[trials() - 1 - std::min(trials() - 1, kRecentTrials)];
    if (earlier > 0) gain += kMomentum * (1 - best_after_.back() / earlier) / kRecentTrials;
  } else {
    gain *= kUnsolvedPremium;
  }
  return converged() ? gain * kConvergedDiscount : gain;
}

std::optional<size_t> next_task(std::span<const SearchStats* const> tasks, StopRule stop_rule,
                                Sharing sharing) {
  Seconds total = 0;
  for (const SearchStats* task : tasks) total += task->latency().value_or(0);
  const double average_share = 1 / static_cast<double>(tasks.size());

  std::optional<size_t> chosen;
  double highest = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const SearchStats& task = *tasks[i];
    if (task.closed() || task.awaits_first_batch() || (task.trials() == 0 && task.under_way() > 0)) continue;
    if (task.trials() == 0) return i;
    const bool is_weighed = sharing == Sharing::kByGain && task.latency() && total > 0;
    const double share = is_weighed ? *task.latency() / total : average_share;
    const double rate =
        std::max(share, kLeastTaskWeight * average_share) * task.gain_per_trial() / task.trial_cost();
    const bool pays = task.trials() + task.under_way() < kFewestTrials ||
                      (!task.converged() && rate >= kLeastGainPerSecond);
    const double claim = sharing == Sharing::kByGain ? rate : -received(task, sharing);
    if ((pays || stop_rule == StopRule::kSpendAll) && (!chosen || claim > highest)) {
      chosen = i;
      highest = claim;
    }
  }
  return chosen;
}

int64_t even_share(std::span<const SearchStats* const> tasks, size_t task, int64_t left) {
  const auto trials_of = [](const SearchStats* stats) {
    return static_cast<int64_t>(stats->trials() + stats->under_way());
  };
  std::vector<int64_t> had;
  for (const SearchStats* stats : tasks) {
    if (!stats->closed()) had.push_back(trials_of(stats));
  }
  std::ranges::sort(had);
  // Those that are already past the level that the rest can reach get none.
  int64_t sharers = 0;
  for (; sharers < std::ssize(had) && had[sharers] * sharers <= left; ++sharers) left += had[sharers];
  return std::max<int64_t>(left / std::max<int64_t>(sharers, 1) - trials_of(tasks[task]), 1);
}

}  // namespace autotune
