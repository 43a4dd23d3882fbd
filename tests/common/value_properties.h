// What must hold of the values that a back end calculates, on a CPU and on a GPU alike.
#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "common/random_values.h"
#include "ir/printer.h"
#include "ir/reference.h"
#include "ops/power.h"
#include "support/arithmetic.h"

namespace autotune::value_properties {

using TwoOperands = std::function<Expr(const Expr&, const Expr&)>;
// The formula at each pair of elements. Their number is a multiple of kLanes.
using BackEnd = std::function<Elements(const TwoOperands&, const Elements&, const Elements&)>;

inline constexpr int kLanes = 7;  // so that a vector has a spare lane
inline constexpr double kMostUnitsInLastPlace = 6;

inline Compute map_of(const TwoOperands& formula, const Elements& a, const Elements& b) {
  const Axis i{"i", a.size()};
  Compute compute{{{"a", {a.size()}, Role::kInput, a.dtype()}, {"b", {a.size()}, Role::kInput, b.dtype()}}};
  const Expr value = formula(compute.at(0, {i.index()}), compute.at(1, {i.index()}));
  compute.stages.push_back({.output = compute.add({"out", {a.size()}, Role::kOutput, value->dtype()}),
                            .spatial = {i},
                            .indices = {i.index()},
                            .body = value});
  return compute;
}

inline Elements interpreted(const TwoOperands& formula, const Elements& a, const Elements& b) {
  return evaluate_reference(map_of(formula, a, b), {a, b}, 1, [] {}, {.rounds = true}).back();
}

inline Elements elements_of(DType dtype, std::vector<double> values) {
  values.resize(round_up(std::ssize(values), kLanes));
  std::string bytes(values.size() * size_of(dtype), '\0');
  for (size_t i = 0; i < values.size(); ++i)
    encode_one(dtype, values[i], reinterpret_cast<std::byte*>(&bytes[i * size_of(dtype)]));
  return {dtype, std::move(bytes)};
}

// In units in the last place. A NaN, an infinity and the sign of a zero must be the same.
inline double error_of(DType dtype, double found, long double truth) {
  const double nearest = dtype == DType::kFloat32 ? static_cast<float>(truth) : static_cast<double>(truth);
  if (std::isnan(nearest) || std::isnan(found))
    return std::isnan(nearest) && std::isnan(found) ? 0 : INFINITY;
  if (nearest == 0 && std::signbit(found) != std::signbit(nearest)) return INFINITY;
  if (found == nearest) return 0;
  if (std::isinf(nearest)) return INFINITY;
  const long double unit = nearest == 0 ? 0 : std::ldexp(precision_of(dtype), std::ilogb(nearest));
  return static_cast<double>(std::abs(found - truth) / std::max<long double>(unit, least_positive(dtype)));
}

inline void check_accuracy(const BackEnd& back_end, const TwoOperands& formula,
                           const std::function<long double(long double, long double)>& truth,
                           const Elements& a, const Elements& b, double most = kMostUnitsInLastPlace) {
  const Elements found = back_end(formula, a, b);
  double worst = -1;
  int64_t at = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double error = error_of(a.dtype(), found.number(i), truth(a.number(i), b.number(i)));
    if (error > worst) std::tie(worst, at) = std::pair(error, i);
  }
  INFO(fmt::format("{}: {} at {}, {}", name_of(a.dtype()), found.number(at), a.number(at), b.number(at)));
  CHECK(worst <= most);
}

inline const std::vector<double> kEdges = {0.0,   -0.0, 1,     -1,       0.5,       -0.5,   2,
                                           -2,    3,    -3,    1e-45,    -1e-40,    5e-324, 88.7,
                                           709.7, 1e30, -1e30, INFINITY, -INFINITY, NAN};

// Each with each.
inline std::pair<std::vector<double>, std::vector<double>> pairs_of_edges() {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (const double first : kEdges) {
    firsts.insert(firsts.end(), kEdges.size(), first);
    seconds.insert(seconds.end(), kEdges.begin(), kEdges.end());
  }
  return {firsts, seconds};
}

inline void check_functions(const BackEnd& back_end) {
  using Long = long double;
  const std::pair<Function, Long (*)(Long)> truths[] = {
      {Function::kSqrt, sqrtl},
      {Function::kExp, expl},
      {Function::kLog, logl},
      {Function::kTanh, tanhl},
      {Function::kErf, erfl},
      {Function::kFloor, floorl},
      {Function::kCeil, ceill},
      {Function::kExpm1, expm1l},
      {Function::kLog1p, log1pl},
      {Function::kSin, sinl},
      {Function::kCos, cosl},
      {Function::kTan, tanl},
      {Function::kAsin, asinl},
      {Function::kAcos, acosl},
      {Function::kAtan, atanl},
      {Function::kSinh, sinhl},
      {Function::kCosh, coshl},
      {Function::kAsinh, asinhl},
      {Function::kAcosh, acoshl},
      {Function::kAtanh, atanhl},
      {Function::kNormalCdf, [](Long x) { return erfcl(-x / std::numbers::sqrt2_v<Long>) / 2; }},
      {Function::kDecay, [](Long x) { return expl(-fabsl(x)); }},
      {Function::kSigmoid, [](Long x) { return 1 / (1 + expl(-x)); }}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Random random(1);
    std::vector<double> values = kEdges;
    const double widest = dtype == DType::kFloat32 ? 150 : 1075;
    // The floats that are nearest to a multiple of pi / 2, and where sinh and cosh have just not overflowed.
    values.insert(values.end(), {0x1.f37c8ap+95, 0x1.6ac5b262ca1ffp+849, 0x1.6c6cbc45dc8dep+5, 89.4, -710.4});
    for (int i = 0; i < 1000; ++i) {
      values.push_back(std::round(std::exp2(random.uniform() * 30)) * std::numbers::pi / 2);
      values.push_back(1 + (2 * random.uniform() - 1) * std::exp2(-random.uniform() * 53));
    }
    for (int i = 0; i < 10000; ++i) {
      for (const double size : {1.0, 6.0, 40.0, widest * 0.7})
        values.push_back((2 * random.uniform() - 1) * size);
      values.push_back(std::exp2((2 * random.uniform() - 1) * widest) * (random.chance(0.5) ? 1 : -1));
    }
    const Elements x = elements_of(dtype, values);
    for (const auto& row : truths) {
      INFO(std::string(name_of(row.first)));
      check_accuracy(
          back_end, [&](const Expr& a, const Expr&) { return call(row.first, a); },
          [&](Long a, Long) { return row.second(a); }, x, x);
    }
  }
}

inline void check_remainders(const BackEnd& back_end) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    auto [dividends, divisors] = pairs_of_edges();
    Random random(4);
    const double widest = dtype == DType::kFloat32 ? 150 : 1075;
    for (int i = 0; i < 10000; ++i) {
      const double divisor = std::exp2((2 * random.uniform() - 1) * widest) * (i % 5 == 0 ? -1 : 1);
      const double quotient = std::exp2(random.uniform() * (i % 3 == 0 ? widest : 30) - 2);
      divisors.push_back(divisor);
      dividends.push_back(divisor * (i % 2 == 0 ? std::round(quotient) : -quotient));
    }
    check_accuracy(
        back_end, [](const Expr& a, const Expr& b) { return fmod(a, b); }, fmodl,
        elements_of(dtype, dividends), elements_of(dtype, divisors), 0);
  }
}

inline void check_rounding_to_float16(const BackEnd& back_end) {
  std::vector<double> values = kEdges;
  for (int exponent = -27; exponent <= 16; ++exponent) {
    for (const double steps : {0.0, 0.5, 0.51, 1.5, 1023.4, 1023.5})
      values.push_back(std::ldexp(1 + steps / 1024, exponent) * (exponent % 2 == 0 ? -1 : 1));
  }
  const Elements x = elements_of(DType::kFloat32, values);
  const TwoOperands rounded = [](const Expr& a, const Expr&) { return cast(a, DType::kFloat16); };
  CHECK(first_difference(back_end(rounded, x, x), interpreted(rounded, x, x)) == -1);
  const TwoOperands relu = [](const Expr& a, const Expr&) { return max(cast(a, DType::kFloat16), 0.0); };
  std::vector<float> expected = Elements::of(DType::kFloat16, x.floats()).floats();
  for (float& value : expected) value = value < 0 ? 0 : value;
  CHECK(first_difference(back_end(relu, x, x), expected) == -1);
}

inline void check_powers(const BackEnd& back_end, const std::vector<double>& known_exponents) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    auto [bases, exponents] = pairs_of_edges();
    Random random(2);
    const double widest = dtype == DType::kFloat32 ? 150 : 1075;
    for (int i = 0; i < 30000; ++i) {
      const double scale = (2 * random.uniform() - 1) * (i % 3 == 0 ? widest : i % 3 == 1 ? 1 : 1e-4);
      const double exponent = (2 * random.uniform() - 1) * widest / scale;
      bases.push_back(std::exp2(scale) * (i % 4 == 0 ? -1 : 1));
      exponents.push_back(i % 2 == 0 ? std::round(exponent) : exponent);
    }
    const Elements x = elements_of(dtype, bases);
    check_accuracy(back_end, power, powl, x, elements_of(dtype, exponents));
    for (const double known : known_exponents) {
      INFO("exponent ", known);
      check_accuracy(
          back_end, [&](const Expr& a, const Expr&) { return power(a, known); },
          [&](long double a, long double) { return powl(a, known); }, x, x);
    }
  }
}

// On every bit, but those of a NaN.
inline void check_random_formulas(const BackEnd& back_end, int count) {
  Random random(3);
  for (int round = 0; round < count; ++round) {
    const Elements a = random_elements(random, random_dtype(random), 8 * kLanes);
    const Elements b = random_elements(random, random_dtype(random), 8 * kLanes);
    const TwoOperands formula = [seed = random.next()](const Expr& x, const Expr& y) {
      Random choices(seed);
      return random_formula(choices, {x, y}, 4);
    };
    INFO(to_string(map_of(formula, a, b)));
    REQUIRE(first_difference(back_end(formula, a, b), interpreted(formula, a, b)) == -1);
  }
}

}  // namespace autotune::value_properties
