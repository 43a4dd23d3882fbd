#include "search/bayesian_tuner.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/synthetic_space.h"

namespace autotune {
namespace {

using Timing = std::function<std::optional<Seconds>(const Point&)>;

// In the batches that the tuner asks for. Returns the points in the order tried.
std::vector<Point> search_for(Tuner& tuner, const Timing& time, size_t trials) {
  std::vector<Point> tried;
  while (tried.size() < trials) {
    const std::vector<Point> batch =
        tuner.propose(tried.empty() ? 1 : std::min(tuner.preferred_batch(), trials - tried.size()));
    if (batch.empty()) break;
    for (const Point& point : batch) tuner.tell({tried.emplace_back(point), time(point)});
  }
  return tried;
}

std::vector<Observation> sample_of(const Space& space, const Timing& time, size_t count) {
  Random random(5);
  std::vector<Observation> sample;
  while (sample.size() < count) {
    if (const std::optional<Point> point = space.draw(random)) sample.push_back({*point, time(*point)});
  }
  return sample;
}

Knob multiples(const std::string& name, int step, int most) {
  Knob knob{name, {}};
  for (int value = step; value <= most; value += step) knob.values.emplace_back(value);
  return knob;
}

class BlockSpace : public Space {
 public:
  const std::vector<Knob>& knobs() const override { return knobs_; }
  Point default_point() const override { return Point(knobs_.size()); }
  std::optional<Point> normalize(Point point) const override { return point; }

 private:
  std::vector<Knob> knobs_ = {multiples("block", 16, 256), multiples("x", 1, 6), multiples("y", 1, 6)};
};

TEST_CASE("only a large size that is no power of two is odd, and only where its knob has one that is") {
  const OddSizes odd({multiples("block", 16, 128),
                      multiples("unroll", 1, 7),
                      multiples("tile", 48, 192),
                      {"name", {"a", "b"}}},
                     32);
  CHECK(odd.count_in({0, 6, 3, 1}) == 0);
  CHECK(odd.count_in({3, 2, 0, 0}) == 0);
  CHECK(odd.count_in({2, 2, 0, 0}) == 1);
  Random random(1);
  PointSet rounded;
  for (int i = 0; i < 100; ++i) rounded.insert(odd.rounded({2, 2, 1, 1}, random));
  CHECK(rounded == PointSet{{0, 2, 1, 1}, {1, 2, 1, 1}, {2, 2, 1, 1}, {3, 2, 1, 1}, {7, 2, 1, 1}});
}

TEST_CASE("the best size is found, whether or not it is a power of two") {
  const BlockSpace space;
  for (const Point& best : {Point{3, 2, 4}, Point{10, 2, 4}}) {
    const auto time = [&](const Point& point) {
      return 1 + 0.05 * std::abs(point[0] - best[0]) + 0.2 * std::abs(point[1] - best[1]) +
             0.2 * std::abs(point[2] - best[2]);
    };
    for (uint64_t seed = 0; seed < 3; ++seed) {
      BayesianTuner tuner(space, seed);
      search_for(tuner, time, 80);
      CHECK(tuner.leaders(1) == std::vector<Point>{best});
    }
  }
}

TEST_CASE("the search goes on where every config fails, or all take the same time") {
  const BlockSpace space;
  for (const std::optional<Seconds> seconds : {std::optional<Seconds>(), std::optional(1.0)}) {
    BayesianTuner tuner(space, 0);
    tuner.hint(sample_of(space, [](const Point& point) { return 1.0 + point[1]; }, 20));
    const std::vector<Point> tried = search_for(tuner, [&](const Point&) { return seconds; }, 70);
    CHECK(PointSet(tried.begin(), tried.end()).size() == 70);
  }
}

TEST_CASE("teachers take turns, and each suggests its best and then what is far from that") {
  const SyntheticSpace space({.sizes = 2, .guided = false});
  Teachers teachers(space);
  teachers.add({{{1, 1, 1, 2}, 2.0}, {{1, 1, 1, 1}, 1.0}, {{0, 3, 3, 3}, std::nullopt}, {{1, 1, 5, 5}, 3.0}});
  teachers.add({{{2, 2, 2, 2}, std::nullopt}});
  teachers.add({{{2, 0, 7, 7}, 10.0}, {space.default_point(), 20.0}, {{1, 1, 1, 1}, 30.0}});
  CHECK(teachers.count() == 2);
  CHECK(teachers.suggestions() == std::vector<Point>{{1, 1, 1, 1}, {2, 0, 7, 7}, {1, 1, 5, 5}});
}

TEST_CASE("a teacher that is not borne out costs two of the first fifty trials, and changes no other") {
  const SyntheticSpace space({.guided = false});
  const Timing time = [&](const Point& point) { return space.true_time(point); };
  for (uint64_t seed = 0; seed < 3; ++seed) {
    BayesianTuner alone(space, seed);
    BayesianTuner taught(space, seed);
    taught.hint(sample_of(space, [&](const Point& point) { return 1 / space.true_time(point); }, 200));
    std::vector<Point> tried = search_for(taught, time, 50);
    tried.erase(tried.begin() + 1, tried.begin() + 3);
    CHECK(tried == search_for(alone, time, 48));
  }
}

TEST_CASE("a teacher's best comes right after the default, and the search improves on it") {
  const SyntheticSpace space({.sizes = 12, .guided = false});
  const Timing time = [&](const Point& point) { return space.true_time(point); };
  const std::vector<Observation> log = sample_of(space, time, 20'000);
  const Observation& favourite = *std::ranges::min_element(log, {}, &Observation::seconds);
  Seconds sum_alone = 0;
  Seconds sum_taught = 0;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    BayesianTuner alone(space, seed);
    search_for(alone, time, 60);
    sum_alone += space.true_time(alone.leaders(1).at(0));
    BayesianTuner taught(space, seed);
    taught.hint(log);
    CHECK(search_for(taught, time, 60).at(1) == favourite.point);
    sum_taught += space.true_time(taught.leaders(1).at(0));
  }
  CHECK(sum_taught < sum_alone);
  CHECK(sum_taught < 3 * favourite.seconds.value());
}

}  // namespace
}  // namespace autotune
