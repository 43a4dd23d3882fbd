#include "search/tuner.h"

#include <algorithm>

namespace autotune {
namespace {

// A tiny task can have countless points that all compile to a handful of binaries.
constexpr int kDuplicatesThatExhaust = 200;
constexpr size_t kHintsTriedFirst = 3;

}  // namespace

Tuner::Tuner(const Space& space, uint64_t seed)
    : space_(space), untried_(space), random_(seed), urgent_{space.default_point()} {}

std::vector<Point> Tuner::propose(size_t count) {
  std::vector<Point> batch;
  for (; !urgent_.empty() && batch.size() < count; urgent_.pop_front()) {
    if (untried_.take(urgent_.front())) batch.push_back(urgent_.front());
  }
  if (batch.size() == count || duplicates_in_a_row_ >= kDuplicatesThatExhaust) return batch;

  for (Point& point : choose(count - batch.size())) batch.push_back(std::move(point));
  while (batch.size() < count) {
    std::optional<Point> point = untried_.take_any(random_);
    if (!point) break;
    batch.push_back(std::move(*point));
  }
  return batch;
}

void Tuner::tell(const Observation& observation) {
  untried_.take(observation.point);
  ++trials_;
  // Or a resumed search would begin by drawing again all that the first one drew.
  random_ = Random(random_.next());
  duplicates_in_a_row_ = 0;
  if (observation.seconds) {
    timed_.insert(std::ranges::upper_bound(timed_, observation.seconds, {}, &Observation::seconds),
                  observation);
  }
  learn(observation);
}

void Tuner::tell_duplicate(const Point& point) {
  untried_.take(point);
  ++duplicates_in_a_row_;
}

void Tuner::retry(const Point& point) {
  untried_.put_back(point);
  urgent_.push_back(point);
}

void Tuner::hint(const std::vector<Observation>& observations) {
  std::vector<Observation> timed = observations;
  std::erase_if(timed, [](const Observation& observation) { return !observation.seconds; });
  std::ranges::stable_sort(timed, {}, &Observation::seconds);
  for (size_t i = 0; i < std::min(timed.size(), kHintsTriedFirst); ++i) urgent_.push_back(timed[i].point);
}

std::vector<Point> Tuner::leaders(size_t count) const {
  std::vector<Point> points;
  for (size_t i = 0; i < std::min(count, timed_.size()); ++i) points.push_back(timed_[i].point);
  return points;
}

}  // namespace autotune
