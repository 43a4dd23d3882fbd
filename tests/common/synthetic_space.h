// A space that behaves as the generated ones do, with a known true time for every point: a huge grid
// that folds onto fewer points, and an estimate that is blind to one knob and wrong about another.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "space/space.h"

namespace autotune {

class SyntheticSpace : public Space {
 public:
  struct Shape {
    int sizes = 6;        // knobs after "algorithm" and "prefetch"
    int largest = 7;      // their positions above this are cut to it
    uint64_t task = 0;    // decides where the best sizes lie
    bool guided = true;   // has an estimate and a family
    Seconds unit = 1e-3;  // the time of the best point, if no size is cut
  };

  explicit SyntheticSpace(const Shape& shape) : shape_(shape) {
    knobs_.push_back({"algorithm", {"plain", "clever", "poor"}});
    knobs_.push_back({"prefetch", {0, 1, 2, 3}});
    for (int i = 0; i < shape.sizes; ++i) {
      knobs_.push_back({"size" + std::to_string(i), {1, 2, 3, 4, 6, 8, 12, 16}});
    }
  }

  const std::vector<Knob>& knobs() const override { return knobs_; }
  Point default_point() const override { return Point(knobs_.size()); }
  std::string family() const override { return shape_.guided ? "synthetic" : ""; }

  std::optional<Point> normalize(Point point) const override {
    if (point[0] == 2 && point[1] == 3) return std::nullopt;
    for (size_t k = 2; k < point.size(); ++k) point[k] = std::min(point[k], shape_.largest);
    return point;
  }

  std::optional<Seconds> estimate(const Point& point) const override {
    if (!shape_.guided) return std::nullopt;
    constexpr double kBelieved[] = {1, 1.3, 2};
    return shape_.unit * kBelieved[point[0]] * misfit(point, 1);
  }

  std::vector<float> features(const Point& point) const override {
    if (!shape_.guided) return Space::features(point);
    std::vector<float> features(point.begin(), point.end());
    for (size_t k = 2; k < point.size(); ++k) features[k] -= static_cast<float>(ideal(k));
    return features;
  }

  Seconds true_time(const Point& point) const {
    constexpr double kAlgorithm[] = {1.4, 1, 2};
    constexpr double kPrefetch[] = {1.15, 1.08, 1, 1.1};
    return shape_.unit * kAlgorithm[point[0]] * kPrefetch[point[1]] * misfit(point, 0);
  }

  size_t point_count() const { return 11 * static_cast<size_t>(std::pow(shape_.largest + 1, shape_.sizes)); }

 private:
  int ideal(size_t knob) const { return 1 + static_cast<int>(hash_combine(shape_.task, knob) % 5); }

  double misfit(const Point& point, int bias) const {
    double factor = 1;
    for (size_t k = 2; k < point.size(); ++k) {
      factor *= 1 + 0.06 * std::abs(point[k] - ideal(k) - (k % 2 == 0 ? bias : 0));
    }
    return factor;
  }

  Shape shape_;
  std::vector<Knob> knobs_;
};

}  // namespace autotune
