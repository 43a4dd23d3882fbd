// From a value that is calculated from sizes back to a formula of them, where the two agree at every size.
//
// A model works out its shapes in int64s that wrap round, and often by way of floats: floor(float(h) / 2).
// An extent must be an index, on which the algebra can prove things.
#pragma once

#include <optional>

#include "ir/dim.h"

namespace autotune::graph {

// The same value, with each integer in it a cast of a formula, and each bool a condition on sizes, as far as
// that is exact. Floats are calculated as before.
Expr with_exact_formulas(const Expr& value);

// Of such a result, in any type, if it is a whole number at every size.
std::optional<Dim> whole_formula(const Expr& value);

}  // namespace autotune::graph
