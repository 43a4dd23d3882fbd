// A contraction is a sum of products of two loads: a matrix product, a convolution or the like.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/compute.h"

namespace autotune {

bool is_contraction(const std::vector<Axis>& reduce, Reduction reduction, const Expr& body);

// Whether the stage is a contraction of two float32 tensors. Those are all that Compute::math concerns.
bool multiplies_float32(const Compute& compute, const Stage& stage);

// A factor of a contraction of integers: an element less its zero point, or nothing where the load's guard is
// false. It is spelled `cast(load, int32)`, or with `- zero`, or as a select of that under the guard.
struct IntegerFactor {
  Expr load;
  Expr zero;  // an int32 that no reduce axis enters; a structural zero if there is none
};

// Of a stage that sums products of two such factors in int32.
std::optional<std::array<IntegerFactor, 2>> integer_factors(const Stage& stage);
// The spelling of one.
Expr value_of(const IntegerFactor& factor);

// Its spatial axes, by the operands that depend on them. Each list keeps their order.
struct ContractionAxes {
  std::array<std::vector<Axis>, 2> own;  // the left operand's alone; the right's, with those of neither
  std::vector<Axis> shared;
};

ContractionAxes contraction_axes(const std::vector<Axis>& spatial, const Expr& left, const Expr& right);

}  // namespace autotune
