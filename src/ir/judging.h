// Whether an output is right, for a Compute whose conditioning nobody has looked at.
//
// A model's glue may round, compare or divide by a difference, and there a right float32 kernel can be far
// from the float64 reference. So an element that fails the usual tolerance gets a second hearing: it is right
// if the reference itself reaches it, in float32 or on inputs that differ by no more than that tolerance.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/reference.h"

namespace autotune {

struct Misfit {
  size_t position = 0;
  double expected = 0;
};

// The first wrong element of `found`. Only the `inexact` arguments, which are floats, may be nudged. Integers
// that are calculated from integers alone must be equal.
std::optional<Misfit> find_misfit(const Compute& compute, TensorId output, const TensorValues& arguments,
                                  std::span<const TensorId> inexact, const Elements& found, int threads);

}  // namespace autotune
