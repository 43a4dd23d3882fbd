// What compiled code makes of chosen values, in every type and on every instruction set that runs here.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>

#include <numbers>

#include "codegen/cpu.h"
#include "common/random_values.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "ir/printer.h"
#include "ir/reference.h"
#include "ops/power.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

using TwoOperands = std::function<Expr(const Expr&, const Expr&)>;

constexpr int kLanes = 7;  // so that a vector has a spare lane

Expr element(TensorId id, DType dtype, const Expr& at) {
  return load(id, {at}, Expr::boolean(true), structural_zero(dtype));
}

// `a` and `b` have as many elements, a multiple of kLanes.
Elements compiled(Isa isa, const TwoOperands& formula, const Elements& a, const Elements& b) {
  const Expr at = variable(kWorkItem, {0, a.size() / kLanes - 1}) * kLanes + lane(kLanes);
  const Expr value = formula(element(0, a.dtype(), at), element(1, b.dtype(), at));
  const Program program{.buffers = {{"a", {a.size()}, Role::kInput, a.dtype()},
                                    {"b", {a.size()}, Role::kInput, b.dtype()},
                                    {"out", {a.size()}, Role::kOutput, value->dtype()}}};
  const CpuCode code =
      compile_for_cpu(program, {"map", a.size() / kLanes, {Store{2, at, value}}}, host_with(isa));
  std::string buffers[] = {*a.bytes(), *b.bytes(), std::string(program.buffers[2].bytes(), '\0')};
  std::vector<void*> arguments;
  for (const TensorId id : code.arguments) arguments.push_back(buffers[id].data());
  const CodeMapping mapping(code.image);
  reinterpret_cast<KernelEntry>(mapping.start() + code.entry_offset)(arguments.data(), 0, a.size() / kLanes,
                                                                     nullptr);
  return {value->dtype(), buffers[2]};
}

Elements interpreted(const TwoOperands& formula, const Elements& a, const Elements& b) {
  const Axis i{"i", a.size()};
  Compute compute{{{"a", {a.size()}, Role::kInput, a.dtype()}, {"b", {a.size()}, Role::kInput, b.dtype()}}};
  const Expr value = formula(compute.at(0, {i.index()}), compute.at(1, {i.index()}));
  compute.stages.push_back({.output = compute.add({"out", {a.size()}, Role::kOutput, value->dtype()}),
                            .spatial = {i},
                            .indices = {i.index()},
                            .body = value});
  return evaluate_reference(compute, {a, b}, 1, [] {}, {.rounds = true}).back();
}

Elements elements_of(DType dtype, std::vector<double> values) {
  values.resize(round_up(std::ssize(values), kLanes));
  std::string bytes(values.size() * size_of(dtype), '\0');
  for (size_t i = 0; i < values.size(); ++i)
    encode_one(dtype, values[i], reinterpret_cast<std::byte*>(&bytes[i * size_of(dtype)]));
  return {dtype, std::move(bytes)};
}

// In units in the last place. A NaN, an infinity and the sign of a zero must be the same.
double error_of(DType dtype, double found, long double truth) {
  const double nearest = dtype == DType::kFloat32 ? static_cast<float>(truth) : static_cast<double>(truth);
  if (std::isnan(nearest) || std::isnan(found))
    return std::isnan(nearest) && std::isnan(found) ? 0 : INFINITY;
  if (std::signbit(found) != std::signbit(nearest)) return INFINITY;
  if (found == nearest) return 0;
  if (std::isinf(nearest)) return INFINITY;
  const long double unit = nearest == 0 ? 0 : std::ldexp(precision_of(dtype), std::ilogb(nearest));
  return static_cast<double>(std::abs(found - truth) / std::max<long double>(unit, least_positive(dtype)));
}

void check_accuracy(const TwoOperands& formula,
                    const std::function<long double(long double, long double)>& truth, const Elements& a,
                    const Elements& b) {
  constexpr double kMostUnits = 6;
  for (const Isa isa : runnable_isas()) {
    const Elements found = compiled(isa, formula, a, b);
    double worst = -1;
    int64_t at = 0;
    for (int64_t i = 0; i < a.size(); ++i) {
      const double error = error_of(a.dtype(), found.number(i), truth(a.number(i), b.number(i)));
      if (error > worst) std::tie(worst, at) = std::pair(error, i);
    }
    INFO(fmt::format("{}, {}: {} at {}, {}", name_of(isa), name_of(a.dtype()), found.number(at), a.number(at),
                     b.number(at)));
    CHECK(worst <= kMostUnits);
  }
}

const std::vector<double> kEdges = {0.0,   -0.0, 1,     -1,       0.5,       -0.5,   2,
                                    -2,    3,    -3,    1e-45,    -1e-40,    5e-324, 88.7,
                                    709.7, 1e30, -1e30, INFINITY, -INFINITY, NAN};

TEST_CASE("every function is right to a few units in the last place, over its whole range") {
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
      {Function::kNormalCdf, [](Long x) { return erfcl(-x / std::numbers::sqrt2_v<Long>) / 2; }},
      {Function::kSigmoid, [](Long x) { return 1 / (1 + expl(-x)); }}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Random random(1);
    std::vector<double> values = kEdges;
    const double widest = dtype == DType::kFloat32 ? 150 : 1075;
    for (int i = 0; i < 20000; ++i) {
      for (const double size : {1.0, 6.0, 40.0, widest * 0.7})
        values.push_back((2 * random.uniform() - 1) * size);
      values.push_back(std::exp2((2 * random.uniform() - 1) * widest) * (random.chance(0.5) ? 1 : -1));
    }
    const Elements x = elements_of(dtype, values);
    for (const auto& row : truths) {
      INFO(std::string(name_of(row.first)));
      check_accuracy([&](const Expr& a, const Expr&) { return call(row.first, a); },
                     [&](Long a, Long) { return row.second(a); }, x, x);
    }
  }
}

TEST_CASE("a power is as accurate, whether or not its exponent is known") {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    std::vector<double> bases;
    std::vector<double> exponents;
    for (const double base : kEdges) {
      bases.insert(bases.end(), kEdges.size(), base);
      exponents.insert(exponents.end(), kEdges.begin(), kEdges.end());
    }
    Random random(2);
    const double widest = dtype == DType::kFloat32 ? 150 : 1075;
    for (int i = 0; i < 30000; ++i) {
      const double scale = (2 * random.uniform() - 1) * (i % 3 == 0 ? widest : i % 3 == 1 ? 1 : 1e-4);
      const double exponent = (2 * random.uniform() - 1) * widest / scale;
      bases.push_back(std::exp2(scale) * (i % 4 == 0 ? -1 : 1));
      exponents.push_back(i % 2 == 0 ? std::round(exponent) : exponent);
    }
    const Elements x = elements_of(dtype, bases);
    check_accuracy(power, powl, x, elements_of(dtype, exponents));
    for (const double known : {0.0, 0.5, -0.5, -0.75, 1.5, 2.0, 3.0, -1.0, -2.0, 2.25, 40.0}) {
      INFO("exponent ", known);
      check_accuracy([&](const Expr& a, const Expr&) { return power(a, known); },
                     [&](long double a, long double) { return powl(a, known); }, x, x);
    }
  }
}

TEST_CASE("integers wrap round, divide towards zero and never trap, and floats become them safely") {
  const auto results = [](const TwoOperands& formula, DType dtype, const std::vector<double>& a,
                          const std::vector<double>& b) {
    const Elements found =
        compiled(runnable_isas()[0], formula, elements_of(dtype, a), elements_of(dtype, b));
    std::vector<int64_t> integers;
    for (int64_t i = 0; i < std::ssize(a); ++i)
      integers.push_back(decode_integer(found.dtype(), found.element(i)));
    return integers;
  };
  using Integers = std::vector<int64_t>;
  CHECK(results(std::multiplies(), DType::kInt64, {4097, 3037000499}, {4097, 3037000499}) ==
        Integers{16785409, 9223372030926249001});
  CHECK(results(std::plus(), DType::kUInt8, {180, 3}, {120, 4}) == Integers{44, 7});
  CHECK(results(std::divides(), DType::kInt32, {-7, 7, 5, -0x1p31}, {2, -2, 0, -1}) ==
        Integers{-3, -3, 0, -2147483648});
  CHECK(results(power, DType::kInt64, {3, -1, 2, 0, 0, -1, 0}, {39, -3, -1, 0, 64, 101, 3}) ==
        Integers{4052555153018976267, -1, 0, 1, 0, -1, 0});
  const TwoOperands to_int32 = [](const Expr& a, const Expr&) { return cast(a, DType::kInt32); };
  CHECK(results(to_int32, DType::kFloat32, {-2.9, 2.9, NAN, 1e30, -1e30}, {0}) ==
        Integers{-2, 2, 0, 2147483647, -2147483648});
}

TEST_CASE("compiled code, the reference and the folding of constants agree on every bit of random formulas") {
  Random random(3);
  for (int round = 0; round < cases(150); ++round) {
    const Elements a = random_elements(random, random_dtype(random), 8 * kLanes);
    const Elements b = random_elements(random, random_dtype(random), 8 * kLanes);
    const TwoOperands formula = [seed = random.next()](const Expr& x, const Expr& y) {
      Random choices(seed);
      return random_formula(choices, {x, y}, 4);
    };
    INFO(to_string(formula(element(0, a.dtype(), 0), element(1, b.dtype(), 0))), " of ",
         std::string(name_of(a.dtype())), " and ", std::string(name_of(b.dtype())));
    const Elements expected = interpreted(formula, a, b);
    for (const Isa isa : runnable_isas())
      REQUIRE(first_difference(compiled(isa, formula, a, b), expected) == -1);
    for (int64_t i = 0; i < a.size(); ++i) {
      const Elements folded = interpreted(
          [&](const Expr&, const Expr&) {
            return formula(constant_at(a.dtype(), a.element(i)), constant_at(b.dtype(), b.element(i)));
          },
          {0.0F}, {0.0F});
      REQUIRE(is_same(folded, 0, expected, i));
    }
  }
}

}  // namespace
}  // namespace autotune
