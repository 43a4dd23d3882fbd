// Powers, by the cheapest operations that are accurate.
#pragma once

#include "ir/expr.h"

namespace autotune {

inline Expr rsqrt(const Expr& x) { return 1.0 / call(Function::kSqrt, x); }

// Of floats, as in C. Of integers, exact until it wraps round; a negative exponent rounds towards zero.
Expr power(const Expr& base, const Expr& exponent);

}  // namespace autotune
