#include "search/bayesian_tuner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace autotune {
namespace {

constexpr size_t kBatch = 4;
constexpr size_t kRandomTrials = 8;
constexpr size_t kMostFitted = 240;  // bounds the time of a fit
// Optimism grows over so many trials, since what lies near the leader gets used up.
constexpr double kTrialsOfGrowth = 100;

constexpr size_t kLeaders = 4;
constexpr size_t kShortlist = 30;
constexpr size_t kSpreadFrom = 4;
constexpr size_t kMostNeighbours = 200;  // of one point
constexpr size_t kMostFavouritesConsidered = 200;
constexpr size_t kDoubleSteps = 60;
constexpr size_t kDraws = 400;
constexpr size_t kMostAttempts = 3 * kDraws;

constexpr size_t kTrialsPerSuggestion = 20;
// After so many of the search's own trials, a clear lead is a factor of e. Its logarithm falls with their
// square.
constexpr double kTrialsOfDoubt = 12;

Seconds time_of(const Observation& observation) { return observation.seconds.value_or(INFINITY); }

// Ranks look the same whether times span 10% or a factor of 100. A failure counts as poor rather than as the
// worst, since the fastest points are often next to those that fail.
std::vector<float> ranks_of(const std::vector<Observation>& observations, double power) {
  std::vector<Seconds> times;
  for (const Observation& observation : observations) {
    if (observation.seconds) times.push_back(*observation.seconds);
  }
  std::ranges::sort(times);
  const double half_the_mean = 0.5 / (power + 1);
  std::vector<float> ranks;
  for (const Observation& observation : observations) {
    const auto no_faster = times.end() - std::ranges::lower_bound(times, time_of(observation));
    const double share = static_cast<double>(no_faster) / static_cast<double>(times.size());
    ranks.push_back(static_cast<float>(observation.seconds ? std::pow(share, power) : half_the_mean));
  }
  return ranks;
}

}  // namespace

BayesianTuner::BayesianTuner(const Space& space, uint64_t seed, const BayesianSettings& settings)
    : Tuner(space, seed),
      settings_(settings),
      features_(space.knobs()),
      odd_sizes_(space.knobs(), settings.largest_count),
      process_(features_.weights(), settings.narrow_share),
      own_random_(scramble(seed)),
      teachers_(space) {}

// Suggestions make a batch of their own, so that the search's batches stay as they would be without them.
size_t BayesianTuner::preferred_batch() const {
  const size_t due = due_suggestions().size();
  return due > 0 ? std::min(due, kBatch) : kBatch;
}

std::vector<Point> BayesianTuner::choose(size_t count) {
  std::vector<Point> batch = due_suggestions();
  batch.resize(std::min(batch.size(), count));
  for (const Point& point : batch) {
    untried().take(point);
    suggested_.insert(point);
  }
  if (batch.size() == count) return batch;
  review_suggestions();
  if (is_opening()) {
    add_drawn(batch, count);
  } else {
    add_promising(batch, count);
  }
  return batch;
}

void BayesianTuner::learn(const Observation& observation) {
  if (suggested_.contains(observation.point)) {
    withheld_.push_back(observation);
  } else {
    add_example(observation);
  }
}

// Each teacher's best and one more at once; another if one of them still leads after the opening; and a small
// share of a long run.
std::vector<Point> BayesianTuner::due_suggestions() const {
  const bool one_leads = !is_opening() && suggested_.contains(leaders(1).front());
  const size_t allowed =
      std::max(teachers_.count() + (one_leads ? 2 : 1), examples_.size() / kTrialsPerSuggestion);
  std::vector<Point> due;
  for (size_t i = 0; i < std::min(allowed, teachers_.suggestions().size()); ++i) {
    if (!has_tried(teachers_.suggestions()[i])) due.push_back(teachers_.suggestions()[i]);
  }
  return due;
}

void BayesianTuner::review_suggestions() {
  if (withheld_.empty() || examples_.size() < kRandomTrials) return;
  const Seconds theirs = time_of(*std::ranges::min_element(withheld_, {}, time_of));
  const Seconds ours = fastest_.empty() ? INFINITY : time_of(fastest_.front());
  const double clear_lead = std::exp(std::pow(kTrialsOfDoubt / static_cast<double>(examples_.size()), 2));
  if (theirs * clear_lead >= ours) return;
  trusts_teachers_ = true;
  for (const Observation& observation : withheld_) add_example(observation);
  withheld_.clear();
}

void BayesianTuner::add_example(const Observation& observation) {
  examples_.push_back(observation);
  // Or a resumed search would begin by drawing again all that the first one drew.
  own_random_ = Random(own_random_.next());
  if (!observation.seconds) return;
  fastest_.insert(std::ranges::upper_bound(fastest_, *observation.seconds, {}, time_of), observation);
  if (fastest_.size() > kLeaders) fastest_.pop_back();
}

bool BayesianTuner::is_opening() const {
  return examples_.size() < kRandomTrials || fastest_.empty() || features_.weights().empty();
}

std::optional<Point> BayesianTuner::draw() {
  std::optional<Point> point = space().draw(own_random_);
  if (!point) return std::nullopt;
  Point rounded = odd_sizes_.rounded(*point, own_random_);
  if (rounded == *point) return point;
  return space().normalize(std::move(rounded)).value_or(*point);
}

std::vector<Point> BayesianTuner::candidates() {
  std::vector<Point> found;
  PointSet seen;
  const auto add = [&](const Point& point) {
    if (untried().contains(point) && seen.insert(point).second) found.push_back(point);
  };
  const auto add_some = [&](const std::vector<Point>& points, size_t most) {
    const double share = static_cast<double>(most) / static_cast<double>(std::max(points.size(), most));
    for (const Point& point : points) {
      if (share >= 1 || own_random_.chance(share)) add(point);
    }
  };
  for (const Observation& leader : fastest_) add_some(space().neighbours(leader.point), kMostNeighbours);
  for (size_t i = 0; i < shortlist_.size(); ++i) {
    add(shortlist_[i]);
    if (i < kSpreadFrom) add_some(space().neighbours(shortlist_[i]), kMostNeighbours);
  }
  if (trusts_teachers_) add_some(teachers_.favourites(), kMostFavouritesConsidered);
  // Under tight constraints, a leader's nearest points may be two knobs away.
  for (size_t i = 0; i < kDoubleSteps; ++i) {
    Point changed = fastest_[own_random_.below(fastest_.size())].point;
    for (int step = 0; step < 2; ++step) {
      const size_t knob = own_random_.below(changed.size());
      changed[knob] = static_cast<int32_t>(own_random_.below(space().knobs()[knob].values.size()));
    }
    if (const std::optional<Point> point = space().normalize(std::move(changed))) add(*point);
  }
  for (size_t drawn = 0, attempts = 0; drawn < kDraws && attempts < kMostAttempts; ++attempts) {
    if (const std::optional<Point> point = draw()) {
      add(*point);
      ++drawn;
    }
  }
  return found;
}

FeatureMatrix BayesianTuner::features_of(const std::vector<Point>& points) const {
  FeatureMatrix matrix;
  for (const Point& point : points) matrix.add(features_.of(point));
  return matrix;
}

// The process learns what differs from this, so trials can overrule it.
double BayesianTuner::prior_of(const Point& point) const {
  return -settings_.odd_size_penalty * odd_sizes_.count_in(point);
}

void BayesianTuner::fit() {
  // Of too many, the fastest and the latest.
  std::vector<Observation> examples = examples_;
  if (examples.size() > kMostFitted) {
    const auto latest = examples.end() - kMostFitted / 2;
    std::ranges::stable_sort(examples.begin(), latest, {}, time_of);
    examples.erase(examples.begin() + kMostFitted / 2, latest);
  }
  std::vector<Point> points;
  std::vector<float> values = ranks_of(examples, settings_.rank_power);
  for (size_t i = 0; i < examples.size(); ++i)
    values[i] -= static_cast<float>(prior_of(points.emplace_back(examples[i].point)));
  process_.fit(features_of(points), values);
}

void BayesianTuner::add_drawn(std::vector<Point>& batch, size_t count) {
  for (size_t attempts = 0; batch.size() < count && attempts < kMostAttempts; ++attempts) {
    if (const std::optional<Point> point = draw(); point && untried().take(*point)) batch.push_back(*point);
  }
}

void BayesianTuner::add_promising(std::vector<Point>& batch, size_t count) {
  const std::vector<Point> points = candidates();
  if (points.empty()) return;
  fit();
  process_.consider(features_of(points));

  const double optimism = std::lerp(settings_.first_optimism, settings_.last_optimism,
                                    std::min(static_cast<double>(examples_.size()) / kTrialsOfGrowth, 1.0));
  std::vector<double> values(points.size());
  std::vector<size_t> left(points.size());
  std::iota(left.begin(), left.end(), 0);
  const auto is_better = [&](size_t a, size_t b) {
    return std::pair(values[a], b) > std::pair(values[b], a);
  };
  while (batch.size() < count && !left.empty()) {
    for (const size_t i : left) {
      const double value = process_.optimistic_value(i, optimism);
      values[i] = (std::isfinite(value) ? value : 0) + prior_of(points[i]);
    }
    const auto best = std::ranges::min_element(left, is_better);
    process_.expect_measurement(*best);
    untried().take(batch.emplace_back(points[*best]));
    left.erase(best);
  }
  const auto last = left.begin() + std::min<int64_t>(kShortlist, std::ssize(left));
  std::ranges::partial_sort(left, last, is_better);
  shortlist_.clear();
  for (auto i = left.begin(); i != last; ++i) shortlist_.push_back(points[*i]);
}

}  // namespace autotune
