// How much a nest has to do in a call, in numbers.
//
// Where sizes vary, a tiling is fitted to the largest call and judged by a few usual ones. Only the lowering
// works with formulas, as a search asks for thousands of tilings and estimates.
#pragma once

#include <cmath>
#include <vector>

#include "schedule/nest.h"
#include "support/units.h"

namespace autotune {

// Of the axes together, and never below 1.
int64_t most_points(const std::vector<Axis>& axes);
int64_t fewest_points(const std::vector<Axis>& axes);
int64_t points_at(const std::vector<Axis>& axes, const SizeValues& sizes);

struct NestCall {
  SizeValues sizes;
  int64_t results = 1;
  int64_t terms = 1;  // of each result
  std::vector<double> operand_bytes;
  double distinct_bytes = 0;  // of the operands and the result, each once
};

NestCall call_at(const Nest& nest, const SizeValues& sizes);
// At the usual values of the sizes in its extents. A nest of fixed extents has one call.
std::vector<NestCall> usual_calls(const Nest& nest);

// The geometric mean.
Seconds mean_over(const auto& calls, const auto& seconds_of) {
  double product = 1;
  for (const auto& call : calls) product *= seconds_of(call);
  return std::pow(product, 1.0 / static_cast<double>(calls.size()));
}

}  // namespace autotune
