#pragma once

#include <algorithm>
#include <vector>

#include "support/error.h"

namespace autotune {

inline double median(std::vector<double> values) {
  expect(!values.empty(), "the median of nothing");
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace autotune
