#include "search/tuner.h"

#include <algorithm>

namespace autotune {
namespace {

// A tiny task can have countless members that all compile to a handful of binaries.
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

  for (Point& member : choose(count - batch.size())) batch.push_back(std::move(member));
  while (batch.size() < count) {
    std::optional<Point> member = untried_.take_any(random_);
    if (!member) break;
    batch.push_back(std::move(*member));
  }
  return batch;
}

void Tuner::tell(const Observation& observation) {
  untried_.take(observation.member);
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

void Tuner::tell_duplicate(const Point& member) {
  untried_.take(member);
  ++duplicates_in_a_row_;
}

void Tuner::retry(const Point& member) {
  untried_.put_back(member);
  urgent_.push_back(member);
}

void Tuner::hint(const std::vector<Observation>& observations) {
  std::vector<Observation> timed = observations;
  std::erase_if(timed, [](const Observation& observation) { return !observation.seconds; });
  std::ranges::stable_sort(timed, {}, &Observation::seconds);
  for (size_t i = 0; i < std::min(timed.size(), kHintsTriedFirst); ++i) urgent_.push_back(timed[i].member);
  learn_hints(observations);
}

std::vector<Point> Tuner::leaders(size_t count) const {
  std::vector<Point> members;
  for (size_t i = 0; i < std::min(count, timed_.size()); ++i) members.push_back(timed_[i].member);
  return members;
}

}  // namespace autotune
