// What a trial asks of an integer task: right kernels pass, and each planted fault is caught.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "ir/block_product.h"
#include "ir/judging.h"
#include "ir/traverse.h"
#include "measure/bench.h"
#include "measure/integer_stress.h"

namespace autotune {
namespace {

constexpr const char* kAtEnds = "on inputs at the ends of their ranges";
constexpr const char* kSmallSums = "on inputs whose sums are small";

Compute compute_from(const std::string& definition) { return make_task(Json::parse(definition)).compute; }

std::string byte_product(const std::string& more) {
  return R"({"op": "matmul", "dtype": "uint8", "n": 18, "constant_b": true, )" + more + "}";
}

using StageChange = std::function<void(Stage&)>;

// The default kernel of the task, with that change.
Config with_fault(Bench& bench, const std::string& name, const StageChange& change) {
  Compute faulty = bench.task.compute;
  change(faulty.stages.back());
  const auto space = make_schedule_space(faulty, bench.target, bench.batch.cache);
  return bench.staged(name, space->lower(space->default_point()));
}

StageChange sum_becomes(const std::function<Expr(const Expr&)>& change) {
  return [=](Stage& stage) { stage.tail = apply_tail(stage.tail, change(reduced(stage.dtype()))); };
}

void check_caught(Bench& bench, const StageChange& fault, const std::string& words) {
  check_blamed(bench.measure({with_fault(bench, "fault", fault)}).at(0), ErrorNo::kWrongAnswer, words);
}

void check_passes(Bench& bench) {
  const Measurement result = bench.measure({bench.default_config()}).at(0);
  const auto* failure = std::get_if<Failure>(&result.outcome.value());
  CHECK((failure != nullptr ? failure->message : "") == "");
}

TEST_CASE("a quantised output uses its range, on the test data and where the sums are small") {
  for (
      const std::string& definition : {
          byte_product(R"("m": 40, "k": 700, "epilogue": ["requantize"])"),
          byte_product(R"("m": 40, "k": 300, "weight_dtype": "uint8", "epilogue": ["bias", "requantize"])"),
          byte_product(R"("m": 40, "k": 300, "zero_point": true, "weight_zero_point": true,
                           "weight_range": [-64, 64], "epilogue": ["bias", "requantize", "add_quantized"])"),
          byte_product(
              R"("m": 40, "k": 90, "zero_point": true, "epilogue": ["scale", "bias", "gelu", "quantize"])"),
          std::string(
              R"({"op": "conv", "dtype": "int8", "in_channels": 8, "out_channels": 8, "groups": 8, "size": [9, 9],
                           "kernel": [3, 3], "pad": 1, "zero_point": true, "epilogue": ["bias", "requantize"]})"),
      }) {
    CAPTURE(definition);
    const Compute compute = compute_from(definition);
    const TensorId output = compute.stages.back().output;
    const Range range = compute.tensors[output].range();
    for (const Elements& values :
         {expected_outputs(compute, std::nullopt, 1, [] {}).at(output).values,
          integer_stress_cases(compute, 1, [] {}).back().outputs.at(output).values}) {
      const std::vector<float> all = values.floats();
      CHECK(std::set(all.begin(), all.end()).size() > 60);
      CHECK(std::ranges::count(all, range.least) + std::ranges::count(all, range.most) <
            std::ssize(all) / 10);
    }
  }
}

TEST_CASE(
    "weights keep to their promised range, and extreme activations meet both its ends and random ones") {
  const Compute compute = compute_from(byte_product(R"("m": 4, "k": 900, "weight_range": [-64, 63])"));
  const auto [least, most] = std::ranges::minmax(test_arguments(compute)[1].floats());
  CHECK((least >= -64 && least < -32 && most > 32 && most <= 63));
  const std::vector<CheckedData> cases = integer_stress_cases(compute, 1, [] {});
  REQUIRE(cases.size() == 2);
  const auto values_in = [](const Elements& elements) {
    const std::vector<float> all = elements.floats();
    return std::set(all.begin(), all.end());
  };
  CHECK(values_in(cases[0].inputs.at(1)) == std::set<float>{-64, 63});
  CHECK_FALSE(cases[1].inputs.contains(1));
  for (const CheckedData& data : cases) CHECK(values_in(data.inputs.at(0)) == std::set<float>{0, 255});
}

TEST_CASE("one tile of a convolution meets the worst pixels for each row of Winograd's F(4,3)") {
  const Compute compute =
      compute_from(R"({"op": "conv", "dtype": "uint8", "in_channels": 16, "out_channels": 4,
                                           "size": [6, 6], "kernel": [3, 3], "layout": "NHWC"})");
  const Elements image = integer_stress_cases(compute, 1, [] {}).back().inputs.at(0);
  constexpr int kRows[][6] = {
      {4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0}, {0, 4, 0, -5, 0, 1}};
  for (const auto& down : kRows) {
    for (const auto& across : kRows) {
      double largest = 0;
      for (int channel = 0; channel < 16; ++channel) {
        double point = 0;
        for (int pixel = 0; pixel < 36; ++pixel) {
          const int row = pixel / 6;
          point += down[row] * across[pixel % 6] * (image.number(pixel * 16 + channel) - 127.5);
        }
        largest = std::max(largest, std::abs(point));
      }
      CHECK(largest == 127.5 * 10 * 10);
    }
  }
}

TEST_CASE("faults that random data and a scale would hide are caught") {
  Bench bench(
      byte_product(R"("m": 5, "k": 1001, "zero_point": true, "epilogue": ["bias", "requantize"])").c_str());
  check_passes(bench);
  check_caught(bench, sum_becomes([](const Expr& sum) { return min(sum, double{1 << 24}); }), kAtEnds);
  check_caught(bench, sum_becomes([](const Expr& sum) { return max(sum, double{-(1 << 24)}); }), kAtEnds);
  // Only the last bit of the largest sums is lost.
  check_caught(bench,
               sum_becomes([](const Expr& sum) { return cast(cast(sum, DType::kFloat32), DType::kInt32); }),
               kAtEnds);
  const auto ties_go_up = [](Stage& stage) {
    stage.tail = with_args(
        stage.tail, {call(autotune::Function::kFloor, stage.tail->args[0] + 0.5), stage.tail->args[1]});
  };
  check_caught(bench, ties_go_up, kSmallSums);
}

TEST_CASE("a sum that is off by one is caught behind any scale, also where sizes vary") {
  for (const char* more : {R"("m": 3, "k": 2000, "epilogue": ["requantize", "add_quantized"])",
                           R"("m": {"from": 1, "to": 40}, "k": 2000, "epilogue": ["scale", "bias"])"}) {
    CAPTURE(more);
    Bench bench(byte_product(more).c_str());
    check_passes(bench);
    check_caught(bench, sum_becomes([](const Expr& sum) { return sum + 1.0; }), kSmallSums);
  }
}

TEST_CASE("products that are added in 16 bits are caught, though random ones would fit") {
  Bench bench(byte_product(R"("m": 1, "k": 64, "weight_range": [-8, 7])").c_str());
  check_passes(bench);
  check_caught(bench,
               sum_becomes([](const Expr& sum) { return cast(cast(sum, DType::kInt16), DType::kInt32); }),
               kAtEnds);
}

TEST_CASE("an algorithm that only smaller weights would make safe is caught") {
  Bench bench(R"({"op": "conv", "dtype": "uint8", "in_channels": 128, "out_channels": 8, "size": [7, 7],
                  "kernel": 3, "pad": 1, "zero_point": true, "epilogue": ["bias", "requantize"]})");
  Compute trusting = bench.task.compute;
  trusting.tensors[1].values = {-2, 2};
  Target plain = bench.target;
  plain.features.clear();  // VNNI suits any weights, and displaces the other algorithms
  const auto space = make_schedule_space(trusting, plain, bench.batch.cache);
  const auto safe = make_schedule_space(bench.task.compute, plain, bench.batch.cache);
  const std::vector<Json>& algorithms = space->knobs().back().values;
  int unsafe = 0;
  for (Point point = space->default_point(); const Json& algorithm : algorithms) {
    if (std::ranges::count(safe->knobs().back().values, algorithm) > 0) continue;
    CAPTURE(algorithm.dump());
    point.back() = static_cast<int32_t>(&algorithm - algorithms.data());
    const Config config = bench.staged("unsafe", space->lower(space->normalize(point).value()));
    check_blamed(bench.measure({config}).at(0), ErrorNo::kWrongAnswer, kAtEnds);
    ++unsafe;
  }
  CHECK((unsafe > 0 || bench.target.isa == Isa::kNeon));  // whose instructions suit any weights
}

TEST_CASE("weights in blocks meet the extremes, with scales that keep the results modest") {
  const Compute compute = compute_from(
      R"({"op": "matmul", "dtype": "int8", "m": 4, "n": 2, "k": 256, "block_size": 64, "scale_dtype": "float16"})");
  const BlockProduct product = block_product_of(compute, compute.stages[0]).value();
  const std::vector<CheckedData> cases = integer_stress_cases(compute, 1, [] {});
  REQUIRE(cases.size() == 2);
  const std::vector<float> rows = cases[0].inputs.at(product.rows).floats();
  const std::vector<float> bytes = cases[0].inputs.at(product.weights).floats();
  CHECK(std::count(rows.begin(), rows.begin() + 512, 127) == 512);
  CHECK(std::count(rows.begin() + 512, rows.end(), -128) == 512);
  CHECK(std::count(bytes.begin(), bytes.begin() + 128, 255) == 128);
  CHECK(std::count(bytes.begin() + 128, bytes.end(), 0) == 128);
  for (const CheckedData& data : cases) {
    const float largest = std::ranges::max(data.outputs.begin()->second.values.floats());
    CHECK((largest > 0.1 && largest < 10));
  }
}

// y = quantize(formula(x)), with no zero point.
Compute quantizing(const std::function<Expr(const Expr&)>& formula) {
  Compute compute;
  const Axis axis{"i", 3};
  const TensorId x = compute.add({"x", {axis.extent}});
  compute.stages.push_back({.output = compute.add({"y", {axis.extent}, Role::kOutput, DType::kUInt8}),
                            .spatial = {axis},
                            .indices = {axis.index()},
                            .body = quantize(formula(compute.at(x, {axis.index()})), 0, DType::kUInt8)});
  return compute;
}

TEST_CASE("a tie is open only after float arithmetic that kernels may round otherwise") {
  const TensorValues arguments = {{2.5001F, 7.49F, 9}, {}};
  const auto is_right = [&](const Compute& compute, const std::vector<float>& found) {
    const Expectation expected = expectations(compute, arguments, 1, [] {})[1];
    bool in_trial = true;
    for (int64_t i = 0; i < std::ssize(found); ++i)
      in_trial &= std::abs(found[i] - expected.values.number(i)) <= expected.tolerance.absolute;
    CHECK(in_trial == !find_misfit(compute, 1, arguments, {}, Elements::of(DType::kUInt8, found), 1));
    return in_trial;
  };
  const Compute scaled = quantizing([](const Expr& x) { return x * 3.0; });
  CHECK(is_right(scaled, {8, 22, 27}));
  CHECK_FALSE(is_right(scaled, {7, 22, 27}));
  const Compute fused = quantizing([](const Expr& x) { return x * 3.0 + 1.0; });
  CHECK(is_right(fused, {9, 23, 28}));
  CHECK(is_right(fused, {8, 23, 28}));
  CHECK_FALSE(is_right(fused, {10, 23, 28}));
  CHECK_FALSE(is_right(fused, {9, 24, 28}));
}

}  // namespace
}  // namespace autotune
