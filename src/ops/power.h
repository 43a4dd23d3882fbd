// Powers, out of the operations that the IR has.
#pragma once

#include <cmath>

#include "ir/expr.h"

namespace autotune {

inline constexpr double kMaxExactExponent = 64;

inline Expr rsqrt(const Expr& x) { return 1.0 / call(Function::kSqrt, x); }

// A whole exponent up to kMaxExactExponent takes any base; others need one that is not negative. Quarters are
// made of products and square roots, which are faster and more exact than a logarithm.
inline Expr power(const Expr& base, double exponent) {
  if (exponent == 0) return 1.0;
  if (std::fmod(exponent, 0.25) != 0 || std::abs(exponent) > kMaxExactExponent) {
    return call(Function::kExp, exponent * call(Function::kLog, base));
  }
  if (exponent < 0) return 1.0 / power(base, -exponent);
  const double whole = std::floor(exponent);
  if (whole != exponent)
    return power(base, whole) * power(call(Function::kSqrt, base), 2 * (exponent - whole));
  const Expr root = power(base, std::floor(whole / 2));
  return std::fmod(whole, 2) == 0 ? root * root : root * root * base;
}

}  // namespace autotune
