#include "space/space.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace autotune {

std::string key_of(const Config& config) {
  Json::Object knobs = config.as_object();
  std::ranges::sort(knobs, {}, &Json::Object::value_type::first);
  return Json(std::move(knobs)).dump_by_value();
}

std::vector<float> Space::features(const Point& point) const {
  std::vector<float> features;
  for (size_t k = 0; k < point.size(); ++k) {
    const Json& value = knobs()[k].values[point[k]];
    features.push_back(static_cast<float>(value.is_number() ? value.as_number() : point[k]));
  }
  return features;
}

Config Space::config_of(const Point& point) const {
  Json::Object config;
  for (size_t k = 0; k < point.size(); ++k) config.emplace_back(knobs()[k].name, knobs()[k].values[point[k]]);
  return config;
}

std::optional<Point> Space::point_of(const Config& config) const {
  if (!config.is_object()) return std::nullopt;
  Point point;
  size_t named = 0;
  for (const Knob& knob : knobs()) {
    const Json* value = config.find(knob.name);
    if (value != nullptr) ++named;
    if (value == nullptr && !knob.neutral) return std::nullopt;
    const auto found = std::ranges::find(knob.values, value != nullptr ? *value : *knob.neutral);
    if (found == knob.values.end()) return std::nullopt;
    point.push_back(static_cast<int32_t>(found - knob.values.begin()));
  }
  if (named != config.as_object().size() || normalize(point) != point) return std::nullopt;
  return point;
}

double Space::grid_size() const {
  double size = 1;
  for (const Knob& knob : knobs()) size *= static_cast<double>(knob.values.size());
  return size;
}

bool Space::advance(Point& point) const {
  for (size_t k = 0; k < point.size(); ++k) {
    if (++point[k] < std::ssize(knobs()[k].values)) return true;
    point[k] = 0;
  }
  return false;
}

Point Space::any_combination(Random& random) const {
  Point point;
  point.reserve(knobs().size());
  for (const Knob& knob : knobs()) point.push_back(static_cast<int32_t>(random.below(knob.values.size())));
  return point;
}

std::vector<Point> Space::neighbours(const Point& point) const {
  constexpr int64_t kMostNeighbours = 16'384;
  std::vector<Point> found;
  for (size_t k = 0; k < point.size(); ++k) {
    const int64_t count = std::ssize(knobs()[k].values);
    const int64_t stride = ceil_div(count * std::ssize(point), kMostNeighbours);
    Point changed = point;
    for (changed[k] = 0; changed[k] < count; ++changed[k]) {
      const int32_t distance = std::abs(changed[k] - point[k]);
      if (distance == 0 || (distance > 1 && distance % stride != 0)) continue;
      std::optional<Point> member = normalize(changed);
      if (member && *member != point) found.push_back(std::move(*member));
    }
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace autotune
