#include "search/cost_model.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr size_t kFewestExamples = 12;
constexpr size_t kMostExamples = 6000;  // bounds the time of one training, however long the log
constexpr size_t kSmallestShare = 32;   // of those, for one series
constexpr size_t kLeastGrowth = 4;
constexpr double kGrowthBeforeTraining = 0.08;

constexpr double kLargestError = 1.5;  // in the logarithm; also the error of a failure
constexpr double kLeastWeight = 0.03;

double square(double x) { return x * x; }

}  // namespace

size_t CostModel::open_series(double trust) {
  series_.push_back({trust, {}});
  return series_.size() - 1;
}

void CostModel::add(size_t series, const Space& space, const Observation& observation) {
  if (observation.seconds && *observation.seconds <= 0) return;  // it has no logarithm
  std::vector<Example>& examples = series_[series].examples;
  examples.push_back(
      {space.features(observation.point), *space.estimate(observation.point), observation.seconds});
  if (examples.size() > 1) ++added_since_;  // one time alone says nothing about order
}

std::vector<double> CostModel::log_times(const Space& space, const std::vector<Point>& points) {
  train_if_due();
  std::vector<Seconds> estimates;
  FeatureMatrix features;
  for (const Point& point : points) {
    estimates.push_back(*space.estimate(point));
    if (trees_) features.add(space.features(point));
  }
  const auto predictions = trees_ ? trees_->predict(features) : std::nullopt;

  std::vector<double> log_times;
  for (size_t i = 0; i < points.size(); ++i) {
    const double learned = predictions ? (*predictions)[i] : 0;
    log_times.push_back(std::log(estimates[i]) + learned);
  }
  return log_times;
}

void CostModel::train_if_due() {
  const auto growth = static_cast<size_t>(kGrowthBeforeTraining * static_cast<double>(trained_on_));
  if (added_since_ < std::max(kLeastGrowth, growth) || trained_on_ + added_since_ < kFewestExamples) return;

  TrainingSet set;
  const size_t share = std::max(kSmallestShare, kMostExamples / series_.size());
  for (const Series& series : series_) add_examples(series, share, set);
  trees_ = BoostedTrees::fit(set);
  trained_on_ = set.labels.size();
  added_since_ = 0;
}

void CostModel::add_examples(const Series& series, size_t most, TrainingSet& set) {
  constexpr Seconds kNever = std::numeric_limits<Seconds>::infinity();
  Seconds best = kNever;
  Seconds best_estimate = kNever;
  for (const Example& example : series.examples) {
    best = std::min(best, example.seconds.value_or(kNever));
    best_estimate = std::min(best_estimate, example.estimate);
  }
  if (series.examples.size() < 2 || best == kNever) return;
  const auto speed_of = [&](const Example& example) {
    return square(best / example.seconds.value_or(kNever));
  };

  // The error that all of a task's estimates share does not change their order.
  double error_sum = 0;
  double speed_sum = 0;
  for (const Example& example : series.examples) {
    if (!example.seconds) continue;
    error_sum += speed_of(example) * std::log(*example.seconds / example.estimate);
    speed_sum += speed_of(example);
  }

  const auto stride = static_cast<size_t>(ceil_div(std::ssize(series.examples), static_cast<int64_t>(most)));
  for (size_t i = 0; i < series.examples.size(); i += stride) {
    const Example& example = series.examples[i];
    const double error = std::log(example.seconds.value_or(kNever) / example.estimate);
    const double label = std::clamp(error - error_sum / speed_sum, -kLargestError, kLargestError);
    // A point that only looked fast matters as much as one that is: its like would be chosen next.
    const double weight =
        std::max({speed_of(example), square(best_estimate / example.estimate), kLeastWeight});
    set.features.add(example.features);
    set.labels.push_back(static_cast<float>(label));
    set.weights.push_back(static_cast<float>(weight * series.trust));
  }
}

}  // namespace autotune
