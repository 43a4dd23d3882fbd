#include <doctest/doctest.h>

#include <cmath>

#include "common/synthetic_space.h"
#include "search/boosted_trees.h"
#include "search/tuners.h"

namespace autotune {
namespace {

// Tunes with 3% noise, and returns the points in the order tried.
std::vector<Point> run(Tuner& tuner, const SyntheticSpace& space, size_t trials) {
  Random noise(1);
  std::vector<Point> tried;
  while (tried.size() < trials) {
    const std::vector<Point> batch = tuner.propose(std::min<size_t>(8, trials - tried.size()));
    if (batch.empty()) break;
    for (const Point& point : batch) {
      tuner.tell({point, space.true_time(point) * (0.97 + 0.06 * noise.uniform())});
      tried.push_back(point);
    }
  }
  return tried;
}

size_t distinct(const std::vector<Point>& points) { return PointSet(points.begin(), points.end()).size(); }

// The mean fraction of the optimum over tasks that are tuned one after another.
double quality(const std::string& name, bool guided, size_t trials, uint64_t tasks, bool shared = true) {
  TunerFactory common(name);
  double sum = 0;
  for (uint64_t task = 0; task < tasks; ++task) {
    const SyntheticSpace space({.task = task, .guided = guided, .unit = 1e-4 * std::pow(3, task % 5)});
    TunerFactory own(name);
    const auto tuner = (shared ? common : own).make(space, task);
    run(*tuner, space, trials);
    sum += 1e-4 * std::pow(3, task % 5) / space.true_time(tuner->leaders(1).at(0));
  }
  return sum / static_cast<double>(tasks);
}

TEST_CASE("every tuner starts with the default, proposes each point once, and then reports exhaustion") {
  const SyntheticSpace::Shape shapes[] = {{.sizes = 0},
                                          {.sizes = 1},
                                          {.sizes = 1, .guided = false},
                                          {.sizes = 8, .largest = 0},   // 11 points in a grid of 2e8
                                          {.sizes = 5, .largest = 1}};  // some are drawn once in 4e5
  for (const std::string& name : tuner_names()) {
    for (const SyntheticSpace::Shape& shape : shapes) {
      CAPTURE(name);
      CAPTURE(shape.sizes);
      const SyntheticSpace space(shape);
      const auto tuner = TunerFactory(name).make(space, 7);
      const std::vector<Point> tried = run(*tuner, space, 1000);
      CHECK(tried.front() == space.default_point());
      CHECK(tried.size() == space.point_count());
      CHECK(distinct(tried) == tried.size());
      CHECK(std::ranges::all_of(tried, [&](const Point& point) { return space.normalize(point) == point; }));
      CHECK(tuner->propose(8).empty());
    }
  }
}

TEST_CASE("a search follows from its seed") {
  const SyntheticSpace space({});
  for (const std::string name : {"xgb", "ga", "random"}) {
    const auto tried = [&](uint64_t seed) { return run(*TunerFactory(name).make(space, seed), space, 40); };
    CHECK(tried(1) == tried(1));
    CHECK(tried(1) != tried(2));
  }
}

TEST_CASE("the grid tuner varies the first knob fastest") {
  const SyntheticSpace space({.sizes = 0});
  CHECK(TunerFactory("grid").make(space, 0)->propose(4) ==
        std::vector<Point>{{0, 0}, {1, 0}, {2, 0}, {0, 1}});
}

TEST_CASE("replayed results, failures and duplicates count as tried") {
  const SyntheticSpace space({.sizes = 0});
  for (const std::string& name : tuner_names()) {
    const auto tuner = TunerFactory(name).make(space, 0);
    tuner->tell({{0, 0}, 1e-3});
    tuner->tell({{1, 0}, std::nullopt});
    tuner->tell_duplicate({2, 0});
    const std::vector<Point> rest = tuner->propose(100);
    CHECK(rest.size() == 8);
    CHECK(std::ranges::none_of(rest, [](const Point& point) { return point[1] == 0; }));
    CHECK(tuner->leaders(3) == std::vector<Point>{{0, 0}});

    tuner->retry(rest[2]);
    CHECK(tuner->propose(100) == std::vector<Point>{rest[2]});
  }
}

TEST_CASE("a space that yields nothing but duplicates is exhausted") {
  const SyntheticSpace space({});
  const auto tuner = TunerFactory("random").make(space, 0);
  size_t proposed = 0;
  for (auto batch = tuner->propose(8); !batch.empty() && proposed < 1000; batch = tuner->propose(8)) {
    for (const Point& point : batch) tuner->tell_duplicate(point);
    proposed += batch.size();
  }
  CHECK(proposed < 1000);
}

TEST_CASE("the best hints are tried right after the default, and none counts as tried") {
  const SyntheticSpace space({.sizes = 0});
  const auto tuner = TunerFactory("xgb").make(space, 0);
  tuner->hint({{{0, 1}, 3.0}, {{0, 2}, std::nullopt}, {{2, 2}, 1.0}});
  CHECK(tuner->leaders(1).empty());
  CHECK(tuner->propose(3) == std::vector<Point>{{0, 0}, {2, 2}, {0, 1}});
  CHECK(tuner->propose(100).size() == 8);
}

TEST_CASE("the first batch tries an algorithm that the estimate underrates") {
  const SyntheticSpace space({});
  const std::vector<Point> batch = TunerFactory("xgb").make(space, 0)->propose(8);
  CHECK(std::ranges::any_of(batch, [](const Point& point) { return point[0] == 1; }));
}

TEST_CASE("learning beats chance") {
  const double chance = quality("random", false, 96, 4);
  CHECK(quality("ga", false, 96, 4) > chance + 0.05);
  CHECK(quality("xgb", false, 96, 4) > chance + 0.1);
  CHECK(quality("xgb", true, 64, 4) > 0.95);
}

TEST_CASE("tasks of one family teach each other") {
  CHECK(quality("xgb", true, 24, 10) > quality("xgb", true, 24, 10, /*shared=*/false) + 0.03);
}

TEST_CASE("the search goes on when XGBoost refuses its data") {
  struct Unlearnable : SyntheticSpace {
    using SyntheticSpace::SyntheticSpace;
    std::vector<float> features(const Point&) const override { return {}; }
  };
  const Unlearnable space(SyntheticSpace::Shape{});
  CHECK(distinct(run(*TunerFactory("xgb").make(space, 0), space, 60)) == 60);
  CHECK_FALSE(BoostedTrees::fit({.features = {{1, 2}, 2}, .labels = {NAN, 1}, .weights = {1, 1}}));
}

}  // namespace
}  // namespace autotune
