// Describes the points of a space about which nothing is known but the knobs' values.
//
// What tends to matter in a kernel is a size's magnitude, whether it is a power of two, and products
// of sizes, such as the threads of a block. Each such feature runs from 0 to 1. The position of a knob's
// value is one too, in which any two values are at least 1 apart.
#pragma once

#include <vector>

#include "space/space.h"

namespace autotune {

class KnobFeatures {
 public:
  explicit KnobFeatures(const std::vector<Knob>& knobs);

  // How much each feature tends to matter.
  const std::vector<double>& weights() const { return weights_; }
  std::vector<float> of(const Point& point) const;

 private:
  // A number that follows from one knob, for each of its values.
  struct Column {
    size_t knob = 0;
    std::vector<float> values;
  };

  void add_knob(size_t knob, const std::vector<Json>& values, std::vector<Column>& log_sizes);
  // The feature is the sum of the columns. One that never varies is left out.
  void add(std::vector<Column> columns, double weight, bool is_position = false);

  double weight_of_knob_ = 1;
  std::vector<std::vector<Column>> features_;
  std::vector<double> weights_;
};

}  // namespace autotune
