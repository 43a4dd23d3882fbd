#include "tune/drift.h"

#include <algorithm>
#include <utility>

namespace autotune {
namespace {

constexpr Seconds kLeastInterval = 1;
constexpr double kMostShareOfRun = 0.02;
constexpr double kNoise = 1.15;  // of the few samples that a check takes
constexpr double kWorthAWarning = 1.25;
constexpr int kChecksBeforeWarning = 3;
constexpr size_t kMostWronged = 2;

}  // namespace

Drift::Drift(Seconds now) : next_check_(now + kLeastInterval) {}

void Drift::note_check(Seconds began, Seconds ended) {
  next_check_ = ended + std::max(kLeastInterval, (ended - began) / kMostShareOfRun);
}

bool Drift::add_default(size_t task, Seconds logged, Seconds fresh) {
  Seconds& fastest = fastest_default_.try_emplace(task, logged).first->second;
  fastest = std::min(fastest, fresh);
  slowdown_ = fresh / fastest;
  slow_checks_in_a_row_ = slowdown_ > kWorthAWarning ? slow_checks_in_a_row_ + 1 : 0;
  return slow_checks_in_a_row_ == kChecksBeforeWarning && !std::exchange(has_warned_, true);
}

void Drift::add_trial(size_t task, const Config& config, Seconds seconds) {
  if (slowdown_ <= kNoise) return;
  std::multimap<Seconds, Config>& slowed = slowed_[task];
  slowed.emplace(seconds / slowdown_, config);
  if (slowed.size() > kMostWronged) slowed.erase(std::prev(slowed.end()));
}

std::vector<Config> Drift::slowed_by_drift(size_t task, Seconds best) const {
  std::vector<Config> configs;
  if (!slowed_.contains(task)) return configs;
  for (const auto& [seconds, config] : slowed_.at(task)) {
    if (seconds < best) configs.push_back(config);
  }
  return configs;
}

}  // namespace autotune
