#include "ops/power.h"

#include <cmath>

#include "support/arithmetic.h"

namespace autotune {
namespace {

// Each further factor adds to the error.
constexpr double kMostFloatFactors = 4;

Expr repeated_product(const Expr& x, int factors) {
  if (factors == 1) return x;
  const Expr half = repeated_product(x, factors / 2);
  return factors % 2 == 0 ? half * half : half * half * x;
}

Expr float_power(const Expr& base, const Expr& exponent) {
  if (exponent->op != Op::kConstant) return pow(base, exponent);
  if (is_number(exponent, 0)) return constant(1, base->dtype());
  Expr root = base;
  double factors = std::abs(exponent->number);
  // A fractional power of -0 or of -infinity is that of its size, which a square root's is not.
  if (factors != std::floor(factors)) root = select(equal(base, -kInfinity), kInfinity, base + 0.0);
  for (int roots = 0; roots < 2 && factors != std::floor(factors); ++roots) {
    root = call(Function::kSqrt, root);
    factors *= 2;
  }
  if (factors != std::floor(factors) || factors > kMostFloatFactors) return pow(base, exponent);
  // The reciprocal comes last, where it errs least, unless the product could leave the range before it.
  if (exponent->number < -1) return repeated_product(1.0 / root, static_cast<int>(factors));
  const Expr product = repeated_product(root, static_cast<int>(factors));
  return exponent->number < 0 ? 1.0 / product : product;
}

Expr integer_power(const Expr& base, const Expr& exponent) {
  const auto is_odd = [](const Expr& n) { return logical_not(equal(n / 2 * 2, n)); };
  const Expr one = integer_constant(1, base->dtype());
  Expr result = one;
  Expr square = base;
  Expr rest = exponent;
  for (int bit = 0; bit < 8 * size_of(base->dtype()); ++bit, square = square * square, rest = rest / 2)
    result = result * select(is_odd(rest), square, one);
  const Expr is_unit = equal(call(Function::kAbs, base), 1);
  return select(all_of({less(exponent, 0), logical_not(is_unit)}), 0, result);
}

}  // namespace

Expr power(const Expr& base, const Expr& exponent) {
  return is_float(base->dtype()) ? float_power(base, exponent) : integer_power(base, exponent);
}

}  // namespace autotune
