#include "codegen/vector_math.h"

#include <cmath>
#include <numbers>
#include <span>

#include "codegen/float_value.h"
#include "codegen/trigonometry.h"
#include "support/error.h"

namespace autotune {
namespace {

using llvm::Value;
using Float = FloatValue;

// (z + c) * exp(z^2 / 2) * (1 - normal_cdf(z)) as a polynomial in (z - c) / (z + c), from the constant term
// up. They interpolate it at Chebyshev's nodes, from z = 0 to where the tail underflows.
struct TailFit {
  double c;
  double last_z;
  std::span<const double> coefficients;
};
constexpr double kSingleTail[] = {0.729083659,   -0.509331913,  0.230019818,  -0.0472621548,  -0.0104846479,
                                  0.00694834415, 0.00109480195, -0.000931665, -0.000291022107};
constexpr double kDoubleTail[] = {
    0.75528513041575152,    -0.60789664197189175,    0.38713740074221886,     -0.18652185795969417,
    0.060396574890699467,   -0.0075401889655930593,  -0.0034796923622425332,  0.0016308184418903596,
    0.00013334425401904912, -0.0002310948183193762,  -1.9078665316613576e-06, 3.5144181157760973e-05,
    7.1500559592160986e-07, -5.9188927317632362e-06, -6.25132104047868e-07,   1.0198048518135172e-06,
    2.6368248576407624e-07, -1.5426320536771075e-07, -7.6380820534904505e-08, 1.457859334703646e-08,
    1.3924023993501709e-08, 7.2695454790266894e-11,  -9.6534254202285038e-10};

// -log(erfc(z)) / z, fitted for the least relative error in erf, up to where that rounds to 1.
constexpr double kSingleErf[] = {1.12837921,    0.636616498,   0.102814405,     -0.0193217013,
                                 0.00020569616, 0.00125176051, -0.000381005398, 4.07085566e-05};
constexpr double kLastErfArgument = 3.95;

// What differs between the two types.
struct Precision {
  double overflow;   // exp of it is infinite
  double underflow;  // exp of less than minus this is 0
  int exp_terms;
  int log_terms;
  TailFit tail;
};
constexpr Precision kSingle{89, 105, 7, 5, {3, 14.5, kSingleTail}};
constexpr Precision kDouble{710, 746, 14, 11, {4, 38.7, kDoubleTail}};

// Lifts a power of two whose product with a number near 1 may be subnormal into the normal range.
constexpr int kLift = 64;
// Few bits, so that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = -2.1219444005469058e-4;

class MathEmitter {
 public:
  MathEmitter(llvm::IRBuilder<>& builder, Isa isa, Float like)
      : b_(builder), isa_(isa), like_(like), precision_(like.is_double() ? kDouble : kSingle) {}

  Float call(Function function, Float x) {
    switch (function) {
      case Function::kAbs: return x.abs();
      case Function::kSqrt: return x.sqrt();
      case Function::kExp: return exp(x);
      case Function::kLog: return log(x);
      case Function::kTanh: return tanh(x);
      case Function::kErf: return x.is_double() ? double_erf(x) : single_erf(x);
      case Function::kFloor: return floor(x);
      case Function::kCeil: return -floor(-x);
      case Function::kExpm1: return expm1(x);
      case Function::kLog1p: return log1p(x);
      case Function::kNormalCdf: return normal_cdf(x);
      case Function::kSigmoid: return sigmoid(x);
      case Function::kDecay: return decay(x);
      case Function::kSin: return sine(x);
      case Function::kCos: return cosine(x);
      case Function::kTan: return tangent(x);
      case Function::kAsin: return arc_sine(x);
      case Function::kAcos: return arc_cosine(x);
      case Function::kAtan: return arc_tangent(x);
      case Function::kSinh: return sinh(x);
      case Function::kCosh: return cosh(x);
      case Function::kAsinh: return asinh(x);
      case Function::kAcosh: return acosh(x);
      case Function::kAtanh: return atanh(x);
    }
    bug("unknown function");
  }

  // exp magnifies the error of its argument, so the logarithm and its product carry half as many digits
  // again.
  Float pow(Float x, Float y) {
    const Float size = x.abs();
    const Extended logarithm = extended_log(size);
    const Extended exponent = times(logarithm, extended(y.within(0x1p70), like_.number(0)));
    const Float nearest = exponent.high + exponent.low;
    const Float ordinary = exp(nearest, (exponent.high - nearest + exponent.low).within(0.01));
    // Where |x| is 0, infinite or NaN, so is the result.
    const Float edge = size.unless(y < 0, like_.number(1) / size);
    Value* is_zero = size.is(0);
    Value* is_edge = b_.CreateOr(is_zero, b_.CreateNot(size < INFINITY));
    Float result = ordinary.unless(is_edge, edge);
    result = result.unless(b_.CreateFCmpUNO(y.get(), y.get()), y);

    const auto is_whole = [&](Float n) { return b_.CreateFCmpOEQ(floor(n).get(), n.get()); };
    Value* whole = is_whole(y);
    result = result.unless(b_.CreateAnd(whole, b_.CreateNot(is_whole(y * 0.5))), result.with_sign_of(x));
    Value* is_complex = x < 0;
    is_complex = b_.CreateAnd(is_complex, b_.CreateNot(b_.CreateOr(whole, is_edge)));
    result = result.unless(is_complex, NAN);
    return result.unless(y.is(0), 1).unless(x.is(1), 1);
  }

 private:
  // x = n * ln(2) + r, with |r| <= ln(2) / 2.
  struct Reduced {
    Float r;
    Value* biased;  // n + `bias`, in its low bits
  };

  Reduced reduce(Float x, int bias) {
    // Adding 1.5 times the first power of two without fractions rounds, and leaves the result in the low
    // bits.
    const double rounder = std::ldexp(1.5, like_.fraction_bits()) + bias;
    const Float shifted = x * std::numbers::log2e + rounder;
    const Float n = shifted - rounder;
    const Float nearly = n * -kLn2High + x;
    return {n * -kLn2Low + nearly, shifted.bits()};
  }

  Float power_of_two(Value* biased) { return like_.with_bits(b_.CreateShl(biased, like_.fraction_bits())); }

  Float exp_series(Float r, int times_two_to = 0) const {
    return series(r, precision_.exp_terms, [&](int k) { return std::ldexp(1 / factorial(k), times_two_to); });
  }

  // 2^n comes in two factors, as it may be out of range where the result is not.
  Float exp(Float x, std::optional<Float> low_part = std::nullopt, int times_two_to = 0) {
    // Some CPUs take a hundred cycles over an underflow, and a masked softmax is full of them.
    Value* vanishes = x < -precision_.underflow;
    const auto [r, biased] =
        reduce(x.unless(vanishes, 0).at_most(precision_.overflow + 1), 2 * like_.exponent_bias());
    Value* half = b_.CreateLShr(biased, 1);
    const Float first = power_of_two(half);
    const Float second = power_of_two(b_.CreateSub(biased, half));
    const Float near_one = exp_series(low_part ? r + *low_part : r, times_two_to);
    return (near_one * first * second).unless(vanishes, 0);
  }

  // 2^n is lifted just so far that it becomes 0, with no underflow, where the result does.
  Float decay(Float x) {
    const int lift = like_.fraction_bits() + 2;
    const int bias = like_.exponent_bias() + lift;
    const auto [r, biased] = reduce(-x.abs().at_most(bias * std::numbers::ln2), bias);
    const Float scale = power_of_two(biased);
    return exp_series(r, -lift) * scale;
  }

  // Of an x that is in range. 2^n is halved, so that it cannot overflow.
  Float bounded_expm1(Float x) {
    const auto [r, biased] = reduce(x, like_.exponent_bias() - 1);
    const Float rest = series(r, precision_.exp_terms, [](int k) { return 1 / factorial(k + 1); }) * r;
    const Float half = power_of_two(biased);
    const Float offset = half - 0.5;
    return (half * rest + offset) * 2;
  }

  // Below this a function with a slope of 1 at 0 is its argument.
  static constexpr double kTiny = 0x1p-60;
  // From here on, exp(-x) is lost beside 1.
  static constexpr double kSaturated = 40;

  Float expm1(Float x) {
    const Float result = bounded_expm1(x.at_least(-kSaturated).at_most(precision_.overflow));
    return result.unless(x.abs() < kTiny, x);
  }

  Float tanh(Float x) {
    const Float size = x.abs();
    const Float less_one = bounded_expm1((size * -2).at_least(-kSaturated));
    const Float result = (less_one / (less_one + 2)).with_sign_of(x);
    return result.unless(size < kTiny, x);
  }

  // exp(|x|) is halved from the start, as it overflows before these do.
  Float cosh(Float x) {
    const Float half = exp(x.abs(), std::nullopt, -1);
    return half + like_.number(0.25) / half;
  }

  Float sinh(Float x) {
    const Float size = x.abs();
    const Float half = exp(size, std::nullopt, -1);
    const Float far = (half - like_.number(0.25) / half).with_sign_of(x);
    const Float near =
        series(x * x, x.is_double() ? 9 : 6, [](int k) { return 1 / factorial(2 * k + 1); }) * x;
    return far.unless(size < 1, near);
  }

  // log(2 * x) from where x^2 might overflow, and until then log1p(excess).
  Float log_of_doubled(Float x, Float excess) {
    Value* is_huge = x > 1 / kTiny;
    const Float logarithm = log1p(excess.unless(is_huge, x));
    return logarithm.unless(is_huge, logarithm + std::numbers::ln2);
  }

  Float asinh(Float x) {
    const Float size = x.abs();
    const Float square = size * size;
    return log_of_doubled(size, square / ((square + 1).sqrt() + 1) + size).with_sign_of(x);
  }

  Float acosh(Float x) {
    const Float above = x - 1;
    const Float result = log_of_doubled(x, ((x + 1) * above).sqrt() + above);
    return result.unless(x < 1, NAN);
  }

  Float atanh(Float x) {
    const Float size = x.abs();
    const Float result = (log1p(size / (like_.number(1) - size) * 2) * 0.5).with_sign_of(x);
    return result.unless(size > 1, NAN);
  }

  // 1 / (1 + exp(-x)), with both sides scaled down so that exp cannot overflow.
  Float sigmoid(Float x) {
    const auto [r, biased] =
        reduce(-x.at_least(-precision_.underflow).at_most(kSaturated), like_.exponent_bias() - kLift);
    const Float scale = power_of_two(biased);
    const double one = std::ldexp(1, -kLift);
    return like_.number(one) / (exp_series(r) * scale + one);
  }

  // 1 - normal_cdf(z), for z >= 0. z^2 is taken in two parts, of which the larger is exact.
  Float upper_tail(Float size) {
    const auto& [c, last_z, coefficients] = precision_.tail;
    const Float z = size.at_most(last_z);
    const Float reciprocal = like_.number(1) / (z + c);
    const Float ratio = series((z - c) * reciprocal, static_cast<int>(coefficients.size()),
                               [&](int k) { return precision_.tail.coefficients[k]; }) *
                        reciprocal;
    const Float high = z.high_half();
    const auto [r, biased] = reduce(high * -0.5 * high, like_.exponent_bias() + kLift);
    const Float low = (high - z) * 0.5;
    const Float scale = power_of_two(biased);
    return exp_series(low * (high + z) + r, -kLift) * ratio * scale;
  }

  Float normal_cdf(Float x) {
    const Float tail = upper_tail(x.abs());
    Value* is_negative = x < 0;
    return (like_.number(1) - tail).unless(is_negative, tail);
  }

  // erf(z) = -expm1(-z * kSingleErf(z)).
  Float single_erf(Float x) {
    const Float z = x.abs().at_most(kLastErfArgument);
    const Float exponent = series(z, std::size(kSingleErf), [](int k) { return -kSingleErf[k]; }) * z;
    const auto [r, biased] = reduce(exponent, like_.exponent_bias());
    const Float rest = series(r, kSingle.exp_terms - 1, [](int k) { return 1 / factorial(k + 1); }) * r;
    const Float scale = power_of_two(biased);
    const Float offset = scale - 1;
    return (scale * rest + offset).with_sign_of(x);
  }

  Float double_erf(Float x) {
    constexpr int kTerms = 12;
    const Float size = x.abs();
    const Float far = (upper_tail(size.at_most(6) * std::numbers::sqrt2) * -2 + 1).with_sign_of(x);
    const Float near =
        series(x * x, kTerms,
               [](int k) {
                 return (k % 2 == 0 ? 2 : -2) * std::numbers::inv_sqrtpi / (factorial(k) * (2 * k + 1));
               }) *
        x;
    return far.unless(size < 0.5, near);
  }

  // x = 2^n * m, with m between the roots of 1/2 and 2.
  std::pair<Float, Float> exponent_and_fraction(Float x) {
    Value* is_small = x < std::ldexp(1, 1 - like_.exponent_bias());
    Value* bits = x.unless(is_small, x * std::ldexp(1, kLift)).bits();
    Value* exponent =
        b_.CreateAShr(b_.CreateSub(bits, like_.number(std::sqrt(0.5)).bits()), like_.fraction_bits());
    const Float m = x.with_bits(b_.CreateSub(bits, b_.CreateShl(exponent, like_.fraction_bits())));
    Value* narrow = b_.CreateTrunc(exponent, exponent->getType()->getWithNewBitWidth(32));
    const Float n = x.with(b_.CreateSIToFP(narrow, x.get()->getType()));
    return {n.unless(is_small, n - kLift), m};
  }

  // log(m) = 2 * atanh(s), with s = (m - 1) / (m + 1).
  Float log(Float x) {
    const auto [n, m] = exponent_and_fraction(x);
    const Float above = m + 1;
    const Float s = (m - 1) / above;
    const Float log_m = series(s * s, precision_.log_terms, [](int k) { return 2.0 / (2 * k + 1); }) * s;
    Float result = n * std::numbers::ln2 + log_m;
    result = x.unless(x < INFINITY, result);
    result = result.unless(x.is(0), -INFINITY);
    return result.unless(x < 0, NAN);
  }

  // What rounding 1 + x lost is added at the logarithm's slope.
  Float log1p(Float x) {
    const Float u = x + 1;
    const Float logarithm = log(u);
    const Float corrected = logarithm + (x - (u - 1)) / u;
    const Float result = logarithm.unless(logarithm.abs() < INFINITY, corrected);
    return result.unless(x.abs() < kTiny, x);
  }

  Float floor(Float x) {
    if (isa_ != Isa::kSse2) return x.with(b_.CreateUnaryIntrinsic(llvm::Intrinsic::floor, x.get()));
    const double first_sparse = std::ldexp(1, like_.fraction_bits());
    const Float size = x.abs();
    const Float nearest = (size + first_sparse - first_sparse).with_sign_of(x);
    Value* is_above = nearest > x;
    const Float below = nearest.unless(is_above, nearest - 1);
    return x.unless(size < first_sparse, below);
  }

  // high + low, where `high` has half a float's digits, so that the product of two is exact.
  struct Extended {
    Float high;
    Float low;
  };

  Extended extended(Float large, Float small) {
    const Float high = (large + small).high_half();
    return {high, large - high + small};
  }

  Extended extended(long double number) const {
    const long double high =
        std::ldexp(std::floor(std::ldexp(number, like_.fraction_bits() / 2)), -like_.fraction_bits() / 2);
    return {like_.number(static_cast<double>(high)), like_.number(static_cast<double>(number - high))};
  }

  Extended times(const Extended& a, const Extended& b) {
    const Float cross = a.low * b.high;
    const Float small = (a.high + a.low) * b.low + cross;
    return extended(a.high * b.high, small);
  }

  // `a` is the larger, or 0.
  Extended plus(const Extended& a, const Extended& b) {
    const Float small = a.low + b.low;
    const Float high = (a.high + b.high + small).high_half();
    return {high, a.high - high + b.high + small};
  }

  // As in `log`: 2 * atanh(s) = 2 / 3 * s * (3 + s^2 + 3 / 5 * s^4 + ...).
  Extended extended_log(Float x) {
    const auto [n, m] = exponent_and_fraction(x);
    const Float below = m - 1;
    const Extended above = extended(like_.number(2), below);
    const Float reciprocal = like_.number(1) / (m + 1);
    const Float high = (below * reciprocal).high_half();
    const Float rest = below - high * above.high;
    const Extended s{high, (rest - high * above.low) * reciprocal};
    const Extended square = times(s, s);
    const Float plain = square.high + square.low;
    const Float later =
        series(plain, precision_.log_terms, [](int k) { return 3.0 / (2 * k + 5); }) * plain * plain;
    const Extended sum = plus({like_.number(3), later}, square);
    const Extended log_m = times(times(s, sum), extended(2.0L / 3));
    const Float multiple = n * kLn2High;
    return plus(extended(multiple, n * kLn2Low), log_m);
  }

  llvm::IRBuilder<>& b_;
  Isa isa_;
  Float like_;
  const Precision& precision_;
};

}  // namespace

Value* emit_function(llvm::IRBuilder<>& builder, Isa isa, Function function, Value* argument) {
  const Float x(builder, argument);
  return MathEmitter(builder, isa, x).call(function, x).get();
}

Value* emit_power(llvm::IRBuilder<>& builder, Isa isa, Value* base, Value* exponent) {
  const Float x(builder, base);
  return MathEmitter(builder, isa, x).pow(x, {builder, exponent}).get();
}

}  // namespace autotune
