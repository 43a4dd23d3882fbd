// Winograd's inner product on the rows and filters that it alone would get wrong.
#include <doctest/doctest.h>

#include <cmath>

#include "common/run_on_values.h"
#include "common/run_program.h"
#include "common/term_sizes.h"
#include "ir/traverse.h"
#include "task/task.h"

namespace autotune {
namespace {

constexpr int kTerms = 96;
constexpr int kPairedFilters = 53;

Compute paired_product(const char* rows = "29") {
  return make_task(
             Json::parse(std::string(R"({"op": "matmul", "n": 53, "k": 96, "constant_b": true, "m": )") +
                         rows + "}"))
      .compute;
}

// What becomes of a value from [-1, 1), in this row or filter.
using TermChange = float (*)(float value, int line, int term);

float unchanged(float value, int, int) { return value; }

struct Operands {
  const char* name;
  TermChange rows;
  TermChange filters = unchanged;
};

const Operands kOperands[] = {
    {"ordinary values", unchanged},
    {"positive values", [](float x, int, int) { return std::abs(x); },
     [](float w, int, int) { return std::abs(w); }},
    {"rows and filters of any size", [](float x, int m, int) { return std::ldexp(x, 4 * m - 60); },
     [](float w, int n, int) { return std::ldexp(w, n - 30); }},
    {"a NaN", [](float x, int m, int k) { return m == 3 && k == 5 ? NAN : x; }},
    {"an infinity", [](float x, int m, int k) { return m == 28 && k == 30 ? -INFINITY : x; }},
    {"an infinity in a channel with no weight",
     [](float x, int m, int k) { return m == 1 && k == 2 ? INFINITY : x; },
     [](float w, int, int k) { return k == 2 ? 0 : w; }},
    {"an outlier that a filter ignores", [](float x, int, int k) { return k == 7 ? 1e7F : x; },
     [](float w, int n, int k) { return n == 20 && k == 7 ? 0 : w; }},
    {"many outliers that a filter ignores", [](float x, int, int k) { return k % 8 == 0 ? 1e7F : x; },
     [](float w, int n, int k) { return n == 52 && k % 8 == 0 ? 0 : w; }},
    {"a huge channel with no weight", [](float x, int, int k) { return k == 0 ? 3e38F : x; },
     [](float w, int, int k) { return k == 0 ? 0 : w; }},
    {"huge channels with tiny weights", [](float x, int, int k) { return k % 3 == 0 ? 1e9F * x : x; },
     [](float w, int, int k) { return k % 3 == 0 ? 1e-9F * w : w; }},
    {"rows and filters of zeros", [](float x, int m, int) { return m % 5 == 0 ? 0 : x; },
     [](float w, int n, int) { return n % 7 == 0 ? 0 : w; }},
    {"filters of one channel", [](float x, int m, int k) { return k < m ? 0 : x; },
     [](float w, int n, int k) { return n == k ? w : 0; }},
    {"rows whose squares overflow", [](float x, int, int) { return 3e38F * x; },
     [](float w, int, int) { return 1e-6F * w; }},
    {"rows whose squares vanish", [](float x, int, int) { return 1e-33F * x; }},
    {"huge weights", [](float x, int, int) { return 1e-3F * x; },
     [](float w, int, int) { return 2e36F * w; }},
    {"a dead filter", unchanged, [](float w, int n, int) { return n == 9 ? 1e-30F * w : w; }},
    {"an infinite weight", unchanged, [](float w, int n, int k) { return n == 2 && k == 1 ? INFINITY : w; }},
    {"a weight that is NaN", unchanged, [](float w, int n, int k) { return n == 40 && k == 90 ? NAN : w; }},
};

TensorValues values_of(const Compute& compute, const Operands& operands) {
  std::vector<float> rows(compute.tensors[0].elements().fixed());
  std::vector<float> weights(compute.tensors[1].elements().fixed());
  fill_seeded(rows, {1});
  fill_seeded(weights, {2});
  for (int i = 0; i < std::ssize(rows); ++i) rows[i] = operands.rows(rows[i], i / kTerms, i % kTerms);
  for (int i = 0; i < std::ssize(weights); ++i)
    weights[i] = operands.filters(weights[i], i % kPairedFilters, i / kPairedFilters);
  TensorValues arguments(compute.tensors.size());
  arguments[0] = rows;
  arguments[1] = weights;
  return arguments;
}

TEST_CASE("in pairs, each output is as right as its own terms allow") {
  CpuDevice device(detect_host());
  const Compute compute = paired_product();
  for (const Isa isa : runnable_isas()) {
    const Program program = lowered_as(compute, host_with(isa), "pairs");
    Planner planner(host_with(isa));
    for (const Operands& operands : kOperands) {
      INFO(std::string(operands.name));
      const TensorValues arguments = values_of(compute, operands);
      CHECK(spoiled_outputs(compute, arguments,
                            run_on_values(device, planner, compute, program, arguments)) == 0);
    }
  }
}

TEST_CASE("ordinary rows take the pairs, and those with an outlier the plain sum") {
  CpuDevice device(detect_host());
  Planner planner(device.target());
  const Compute compute = paired_product();
  const Program program = lowered_as(compute, device.target(), "pairs");
  // Without what is taken off at the end, the pairs are wrong, and the plain sum is not.
  Program spoiled = program;
  change_expressions(spoiled.kernels.back().body, [&](const Expr& expr) {
    return rewrite(expr, Op::kLoad, [&](const Expr& read) {
      return program.buffers[read->tensor()].name == "pairs:filter_pairs" ? Expr(1.0) : read;
    });
  });
  const auto paired_outputs = [&](TermChange rows) {
    const TensorValues arguments = values_of(compute, {"", rows});
    return spoiled_outputs(compute, arguments, run_on_values(device, planner, compute, spoiled, arguments));
  };
  CHECK(paired_outputs(unchanged) == 29 * kPairedFilters);
  CHECK(paired_outputs([](float x, int m, int) { return std::max(x, 0.0F) * static_cast<float>(1 << m); }) ==
        29 * kPairedFilters);
  CHECK(paired_outputs([](float x, int, int k) { return k == 7 ? 1e4F : x; }) == 0);
}

TEST_CASE("pairs are never a default, and --exact leaves them out") {
  const Compute compute = paired_product("256");
  const auto space = make_schedule_space(compute, detect_host().target, CacheMode::kWarm);
  Config config = space->config_of(space->default_point());
  CHECK(config.at("algorithm") == Json("direct"));
  Point point = space->default_point();
  point.back() = static_cast<int32_t>(space->knobs().back().values.size() - 1);
  config = space->config_of(space->normalize(point).value());
  REQUIRE(config.at("algorithm") == Json("pairs"));
  CHECK_FALSE(make_schedule_space(compute, detect_host().target, CacheMode::kWarm, Rounding::kExact)
                  ->point_of(config));
}

}  // namespace
}  // namespace autotune
