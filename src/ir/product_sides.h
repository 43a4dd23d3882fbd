// The sums that the reference evaluates as a product of two matrices, which is far faster than term by term.
#pragma once

#include <array>
#include <optional>

#include "ir/compute.h"

namespace autotune {

// The two factors of each term, as floats. For a sum of integers, float64 holds every partial sum exactly.
std::optional<std::array<Expr, 2>> product_sides(const Stage& stage);

}  // namespace autotune
