#include "space/space.h"

#include <doctest/doctest.h>

namespace autotune {
namespace {

// `unroll` may not exceed `tile`, and means nothing in mode "plain".
class TinySpace : public Space {
 public:
  const std::vector<Knob>& knobs() const override { return knobs_; }
  Point default_point() const override { return {0, 0, 0}; }
  std::optional<Point> normalize(Point point) const override {
    if (point[2] == 0) point[1] = 0;
    return point[1] <= point[0] ? std::optional(point) : std::nullopt;
  }

 private:
  std::vector<Knob> knobs_ = {{"tile", {1, 2, 4}}, {"unroll", {1, 2, 4}, 1}, {"mode", {"plain", "unrolled"}}};
};

TEST_CASE("a config is honoured exactly or not at all") {
  const TinySpace space;
  const auto point = [&](const char* config) { return space.point_of(Json::parse(config)); };
  CHECK(point(R"({"mode": "unrolled", "unroll": 2, "tile": 4})") == Point{2, 1, 1});
  CHECK(point(R"({"mode": "unrolled", "tile": 4})") == Point{2, 0, 1});  // from before the knob
  CHECK(!point(R"({"unroll": 1, "tile": 4})"));
  CHECK(!point(R"({"mode": "plain", "tile": 3})"));
  CHECK(!point(R"({"mode": "plain", "tile": 4, "unroll": 2})"));
  CHECK(!point(R"({"mode": "unrolled", "tile": 1, "unroll": 2})"));
  CHECK(!point(R"({"mode": "plain", "tile": 4, "newer": 1})"));
}

TEST_CASE("the grid is walked once, and neighbours are distinct members") {
  const TinySpace space;
  Point point = {0, 0, 0};
  int combinations = 1;
  while (space.advance(point)) ++combinations;
  CHECK(combinations == space.grid_size());
  CHECK(space.neighbours({1, 1, 1}) == std::vector<Point>{{1, 0, 0}, {1, 0, 1}, {2, 1, 1}});
}

}  // namespace
}  // namespace autotune
