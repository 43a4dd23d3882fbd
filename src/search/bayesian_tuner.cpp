#include "search/bayesian_tuner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/statistics.h"

namespace autotune {
namespace {

constexpr size_t kRandomTrials = 8;
constexpr size_t kMostFitted = 240;  // bounds the time of a fit
constexpr size_t kMostHints = 20'000;
constexpr double kHintWeight = 0.3;

// One trial in so many is a neighbour of the leader, chosen with less optimism.
constexpr size_t kDescentPeriod = 4;
constexpr double kDescentDeviations = 2;
constexpr double kDeviations = 3.25;

constexpr size_t kLeaders = 4;
constexpr size_t kShortlist = 30;
constexpr size_t kSpreadFrom = 4;
constexpr size_t kMostNeighbours = 200;  // of one point
constexpr size_t kDoubleSteps = 60;
constexpr size_t kDraws = 400;
constexpr size_t kMostAttempts = 3 * kDraws;

// (best / time) ^ power is flat over the slow points, so the model spends itself on the fast ones. A failure
// counts as poor rather than as the worst, since the fastest points are often next to those that fail.
std::vector<float> speeds_of(const std::vector<Observation>& observations, double power) {
  Seconds best = INFINITY;
  for (const Observation& observation : observations)
    best = std::min(best, observation.seconds.value_or(INFINITY));
  std::vector<float> speeds;
  for (const Observation& observation : observations) {
    speeds.push_back(
        observation.seconds > 0 ? static_cast<float>(std::pow(best / *observation.seconds, power)) : 0);
  }
  const auto timed =
      std::ranges::count_if(observations, [](const Observation& o) { return o.seconds.has_value(); });
  const float poor =
      std::reduce(speeds.begin(), speeds.end()) / 2 / static_cast<float>(std::max<int64_t>(timed, 1));
  for (size_t i = 0; i < speeds.size(); ++i) speeds[i] = observations[i].seconds ? speeds[i] : poor;
  return speeds;
}

// Puts the median point at about half the leader's speed, whether times span 10% or a factor of 100.
double power_for(const std::vector<Observation>& observations) {
  constexpr double kMedianDrop = 0.8;  // in the logarithm
  constexpr double kLargestPower = 8;
  std::vector<Seconds> times;
  for (const Observation& observation : observations) {
    if (observation.seconds > 0) times.push_back(*observation.seconds);
  }
  if (times.empty()) return 1;
  return kMedianDrop /
         std::max(std::log(median(times) / std::ranges::min(times)), kMedianDrop / kLargestPower);
}

}  // namespace

BayesianTuner::BayesianTuner(const Space& space, uint64_t seed)
    : Tuner(space, seed), features_(space.knobs()) {}

void BayesianTuner::learn_hints(const std::vector<Observation>& observations) {
  const std::vector<float> speeds = speeds_of(observations, 1);
  for (size_t i = 0; i < observations.size() && hints_.labels.size() < kMostHints; ++i) {
    hints_.features.add(features_.of(observations[i].point));
    hints_.labels.push_back(speeds[i]);
    hints_.weights.push_back(1);
  }
  hinted_speed_ = BoostedTrees::fit(hints_);
  process_.reset();
}

FeatureMatrix BayesianTuner::features_of(const std::vector<Point>& points) const {
  FeatureMatrix plain;
  for (const Point& point : points) plain.add(features_.of(point));
  if (!hinted_speed_) return plain;
  const std::vector<float> speeds = hinted_speed_->predict(plain).value_or(std::vector<float>(points.size()));
  FeatureMatrix extended;
  for (size_t i = 0; i < points.size(); ++i) {
    std::vector<float> row = features_.of(points[i]);
    row.push_back(speeds[i]);
    extended.add(row);
  }
  return extended;
}

void BayesianTuner::fit() {
  if (!process_) {
    std::vector<GaussianFeature> kinds = features_.kinds();
    if (hinted_speed_) kinds.push_back({.usual_weight = kHintWeight, .is_trend = true});
    process_.emplace(std::move(kinds));
  }
  // Of too many, the fastest and the latest.
  std::vector<Observation> examples = observations_;
  if (examples.size() > kMostFitted) {
    const auto latest = examples.end() - kMostFitted / 2;
    std::ranges::stable_sort(examples.begin(), latest, {},
                             [](const Observation& o) { return o.seconds.value_or(INFINITY); });
    examples.erase(examples.begin() + kMostFitted / 2, latest);
  }
  std::vector<Point> points;
  for (const Observation& example : examples) points.push_back(example.point);
  process_->fit(features_of(points), speeds_of(examples, power_for(examples)));
}

BayesianTuner::Candidates BayesianTuner::candidates() {
  Candidates found;
  PointSet seen;
  const auto add = [&](const Point& point) {
    if (untried().contains(point) && seen.insert(point).second) found.points.push_back(point);
  };
  const auto add_neighbours = [&](const Point& point) {
    const std::vector<Point> around = space().neighbours(point);
    const double share = static_cast<double>(kMostNeighbours) / static_cast<double>(around.size());
    for (const Point& neighbour : around) {
      if (share >= 1 || random().chance(share)) add(neighbour);
    }
  };
  const std::vector<Point> best = leaders(kLeaders);
  for (const Point& leader : best) {
    add_neighbours(leader);
    if (found.beside_leader == 0) found.beside_leader = found.points.size();
  }
  for (size_t i = 0; i < shortlist_.size(); ++i) {
    add(shortlist_[i]);
    if (i < kSpreadFrom) add_neighbours(shortlist_[i]);
  }
  // Under tight constraints, a leader's nearest points may be two knobs away.
  for (size_t i = 0; i < kDoubleSteps; ++i) {
    Point changed = best[random().below(best.size())];
    for (int step = 0; step < 2; ++step) {
      const size_t knob = random().below(changed.size());
      changed[knob] = static_cast<int32_t>(random().below(space().knobs()[knob].values.size()));
    }
    if (const std::optional<Point> point = space().normalize(std::move(changed))) add(*point);
  }
  for (size_t drawn = 0, attempts = 0; drawn < kDraws && attempts < kMostAttempts; ++attempts) {
    if (const std::optional<Point> point = space().draw(random())) {
      add(*point);
      ++drawn;
    }
  }
  return found;
}

std::vector<Point> BayesianTuner::choose(size_t count) {
  if (trials() < kRandomTrials || leaders(1).empty() || features_.kinds().empty()) return {};
  const auto [points, beside_leader] = candidates();
  if (points.empty()) return {};
  fit();
  process_->consider(features_of(points));

  std::vector<Point> batch;
  std::vector<std::pair<double, size_t>> ranked;
  while (batch.size() < std::min(count, points.size())) {
    const bool descends = turn_++ % kDescentPeriod == 0;
    ranked.clear();
    for (size_t i = 0; i < (descends ? beside_leader : points.size()); ++i) {
      const double value = process_->optimistic_value(i, descends ? kDescentDeviations : kDeviations);
      if (untried().contains(points[i])) ranked.emplace_back(std::isfinite(value) ? -value : 0, i);
    }
    if (ranked.empty()) continue;
    std::ranges::sort(ranked);
    process_->expect_measurement(ranked.front().second);
    untried().take(batch.emplace_back(points[ranked.front().second]));
    if (descends) continue;
    shortlist_.clear();
    for (size_t i = 1; i < std::min(kShortlist, ranked.size()); ++i)
      shortlist_.push_back(points[ranked[i].second]);
  }
  return batch;
}

}  // namespace autotune
