// The choices open to one task: knobs, which of their combinations are allowed, and what is known of
// each before it is measured. Nothing here enumerates, so a space may be huge.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/json.h"
#include "support/seeded.h"
#include "support/units.h"

namespace autotune {

struct Knob {
  std::string name;
  std::vector<Json> values;  // numbers in rising order
  // What a config that does not name this knob means. It keeps logs from before the knob usable.
  std::optional<Json> neutral;
};

// A config as logs hold it: an object, knob name to value.
using Config = Json;

// Equal for equal configs, in whatever order they list their knobs.
std::string key_of(const Config& config);

// A config as the search holds it: for each knob, the position of its value.
using Point = std::vector<int32_t>;

class Space {
 public:
  Space() = default;
  Space(const Space&) = delete;
  Space& operator=(const Space&) = delete;
  virtual ~Space() = default;

  virtual const std::vector<Knob>& knobs() const = 0;
  // Trial one, and what an untuned task runs with.
  virtual Point default_point() const = 0;

  // The member of the space that stands for this combination: knobs without effect are reset, and
  // sizes cut to what fits. Nothing if the combination is not allowed. A member stands for itself.
  virtual std::optional<Point> normalize(Point point) const = 0;

  // The analytic guess at a member's time, where the space has one.
  virtual std::optional<Seconds> estimate(const Point&) const { return std::nullopt; }

  // Spaces of one family describe their members by the same features, so one model can learn from
  // them all. The empty family shares nothing.
  virtual std::string family() const { return {}; }
  // By default: the knobs' values.
  virtual std::vector<float> features(const Point& point) const;

  Config config_of(const Point& point) const;
  // Nothing if this space cannot honour the config exactly, which makes its record stale.
  std::optional<Point> point_of(const Config& config) const;

  // The number of combinations, allowed or not.
  double grid_size() const;
  // Steps to the next combination, the first knob fastest; false once it has wrapped round.
  bool advance(Point& point) const;
  Point any_combination(Random& random) const;
  // One draw, which may well find no member.
  virtual std::optional<Point> draw(Random& random) const { return normalize(any_combination(random)); }
  // The distinct members reached by changing one knob of a member. A knob with thousands of values takes the
  // two nearest, and an even sample of the rest.
  std::vector<Point> neighbours(const Point& point) const;
};

}  // namespace autotune
