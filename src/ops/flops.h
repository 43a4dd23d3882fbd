// How much arithmetic an operator does. It is no Dim, since the count may be more than an integer holds.
#pragma once

#include <vector>

#include "ir/dim.h"

namespace autotune {

struct Flops {
  struct Loop {
    double per_point = 1;
    Dims extents;
  };
  std::vector<Loop> loops;

  double at(const SizeValues& sizes) const {
    double sum = 0;
    for (const Loop& loop : loops) {
      double points = 1;
      for (const Dim& extent : loop.extents) points *= static_cast<double>(extent.at(sizes));
      sum += loop.per_point * points;
    }
    return sum;
  }
};

}  // namespace autotune
