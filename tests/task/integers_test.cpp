// Integer tasks compute what they should, in the form that the scheduler knows, and refuse what they cannot.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "common/integer_agreement.h"
#include "common/refusal.h"
#include "ir/contraction.h"
#include "support/error.h"
#include "task/task.h"

namespace autotune {
namespace {

constexpr std::string_view kByteProduct = R"("op": "matmul", "m": 1, "n": 2, "k": 2, "dtype": "uint8")";

Task task_with(std::string_view fields, std::string_view more = {}) {
  return make_task(Json::parse(fmt::format("{{{}{}{}}}", fields, more.empty() ? "" : ", ", more)));
}

// Each float operation rounds as a kernel's does.
Elements rounded_output(const Compute& compute, const TensorValues& arguments) {
  return evaluate_reference(compute, arguments, 1, [] {}, {.rounds = true}).back();
}

// Each list of numbers takes the type of its tensor.
std::vector<float> output_for(const Task& task, const std::vector<std::vector<float>>& numbers) {
  TensorValues values(task.compute.tensors.size());
  for (size_t i = 0; i < numbers.size(); ++i)
    values[i] = Elements::of(task.compute.tensors[i].dtype, numbers[i]);
  return evaluate_reference(task.compute, values, 1).back().floats();
}

std::string typed_tensors(const Task& task) {
  std::string text;
  for (const Tensor& tensor : task.compute.tensors)
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", tensor.name, name_of(tensor.dtype));
  return text;
}

TEST_CASE("integer tasks worked out by hand") {
  using Numbers = std::vector<float>;
  CHECK(output_for(task_with(kByteProduct), {{255, 255}, {127, -128, 127, -128}}) == Numbers{64770, -65280});
  // The sums are 5 and 7, whose halves are ties.
  CHECK(output_for(task_with(kByteProduct, R"("epilogue": ["bias", "requantize"])"),
                   {{1, 1}, {1, 2, 3, 4}, {1, 1}, {0.5, 0.5}, {3}}) == Numbers{5, 7});
  CHECK(output_for(task_with(kByteProduct, R"("epilogue": ["requantize"])"),
                   {{255, 255}, {127, -128, 127, -128}, {1, 1}, {9}}) == Numbers{255, 0});
  // Padding holds the zero point.
  CHECK(output_for(
            task_with(
                R"("op": "conv", "in_channels": 1, "out_channels": 1, "size": [2], "kernel": 2, "pad": 1)",
                R"("dtype": "int8", "zero_point": true, "weight_zero_point": true)"),
            {{11, 12}, {2, 101}, {10}, {1}}) == Numbers{100, 201, 2});
  CHECK(output_for(task_with(R"("op": "global_avg_pool", "channels": 1, "size": [2], "dtype": "uint8")",
                             R"("epilogue": ["dequantize", "quantize"])"),
                   {{255, 252}, {2}, {250}, {0.5}, {1}}) == Numbers{15});
}

TEST_CASE("random integer tasks give the naive loops' bits, and their products are in the scheduler's form") {
  Random random(1);
  for (int i = 0; i < 150; ++i) {
    const Task task = make_task(random_integer_task(random));
    INFO(task.definition.dump());
    const IntegerCase expected(task.definition, task.compute, random.next());
    CHECK(expected.first_difference(rounded_output(task.compute, expected.arguments())) == "");
    CHECK(make_task(task.definition).key == task.key);
    // A tap that only ever meets padding leaves no product.
    if (task.definition.find("weight_dtype") != nullptr && !is_number(task.compute.stages[0].body, 0))
      CHECK(integer_factors(task.compute.stages[0]).has_value());
  }
}

TEST_CASE("an integer task's tensors have their order and types") {
  CHECK(typed_tensors(task_with(kByteProduct)) == "A:uint8 B:int8 C:int32");
  CHECK(typed_tensors(task_with(
            kByteProduct,
            R"("zero_point": true, "weight_zero_point": true, "epilogue": ["bias", "scale", "bias"])")) ==
        "A:uint8 B:int8 A_zero:uint8 B_zero:int8 bias:int32 scale:float32 bias2:float32 C:float32");
  CHECK(typed_tensors(task_with(R"("op": "softmax", "shape": [4], "dtype": "float16")",
                                R"("epilogue": [{"op": "quantize", "dtype": "int8"}, "dequantize"])")) ==
        "X:float16 max:float32 exponential:float32 reciprocal:float32 quantize_scale:float32 "
        "quantize_zero:int8 "
        "dequantize_scale:float32 dequantize_zero:int8 Y:float16");
}

TEST_CASE("the fields of an integer task are in its key, but not at their defaults") {
  const std::string plain = task_with(kByteProduct, R"("epilogue": ["requantize"])").key;
  CHECK(task_with(kByteProduct, R"("weight_dtype": "int8", "zero_point": false, "weight_range": [-128, 127],
                                   "epilogue": [{"op": "requantize", "dtype": "uint8"}])")
            .key == plain);
  for (const std::string field : {R"("weight_dtype": "uint8")", R"("zero_point": true)",
                                  R"("weight_zero_point": true)", R"("weight_range": [-64, 64])"})
    CHECK(task_with(kByteProduct, field + R"(, "epilogue": ["requantize"])").key != plain);
}

TEST_CASE("a mistake in an integer task names its field") {
  const auto check = [](std::string_view fields, std::string_view more, const char* message) {
    check_refusal([&] { task_with(fields, more); }, message);
  };
  check(R"("op": "matmul", "m": 1, "n": 1, "k": 1)", R"("zero_point": true)",
        "zero_point: it is for integer tasks, and this one is float32");
  check(kByteProduct, R"("weight_range": [0, 255])", "weight_range: int8 holds only -128 to 127");
  check(kByteProduct, R"("weight_range": [1, 0])", "weight_range: 1 is above 0");
  check(kByteProduct, R"("weight_range": 64)", "weight_range: expected a list of two whole numbers");
  check(kByteProduct, R"("epilogue": ["add_quantized"])",
        "epilogue: step 1: op: add_quantized takes a quantised value, but the value here is int32");
  check(kByteProduct, R"("epilogue": ["scale", "dequantize"])",
        "epilogue: step 2: op: dequantize takes a quantised value, but the value here is float32");
  check(R"("op": "reduce", "shape": [4], "dtype": "int8")", R"("kind": "l2")",
        "kind: there is no l2 of int8");
  check(R"("op": "reduce", "shape": [4096, 4096], "dtype": "uint8")", R"("kind": "mean")",
        "dtype: a sum of 4096x4096 bytes may overflow; the most is 8388608");
}

Task written_task(std::string_view expression, std::string_view more = {}) {
  return task_with(fmt::format(R"("op": "compute", "expression": "{}")", expression), more);
}

constexpr std::string_view kByteMatrices =
    R"("extents": {"i": 3, "j": 5, "k": 7}, "dtypes": {"A": "uint8", "B": "int8"})";

TEST_CASE("index notation gives the bits of the built-in integer convolution") {
  const Task built_in = task_with(
      R"("op": "conv", "in_channels": 5, "out_channels": 3, "size": [9], "kernel": 3, "pad": 1, "dtype": "uint8")",
      R"("zero_point": true, "weight_range": [-64, 64], "epilogue": ["bias", "requantize"])");
  const Task written = written_task(
      "S[w,o] += W[o,c,r] * centered(X[w + r - 1, c], z); Y[w,o] = quantize((S[w,o] + b[o]) * s[o], zy)",
      R"("extents": {"w": 9}, "shapes": {"X": [9, 5], "W": [3, 5, 3]}, "value_ranges": {"W": [-64, 64]},
         "dtypes": {"X": "uint8", "z": "uint8", "W": "int8", "b": "int32", "zy": "uint8", "Y": "uint8"})");
  CHECK(integer_factors(written.compute.stages[0]).has_value());
  CHECK(written.compute.tensors[0].values == Range{-64, 64});
  CHECK(make_task(written.definition).key == written.key);
  for (int seed = 0; seed < 10; ++seed) {
    const IntegerCase expected(built_in.definition, built_in.compute, seed);
    TensorValues arguments = expected.arguments();
    std::swap(arguments[0], arguments[1]);
    arguments.emplace_back();
    CHECK(expected.first_difference(rounded_output(written.compute, arguments)) == "");
  }
}

TEST_CASE("a scaled product of integers in index notation sums in int32, unless that could wrap round") {
  for (const char* term :
       {"A[i,k] * B[k,j]", "(A[i,k] - 128) * B[k,j] * 2", "s[j] * A[i,k] * B[k,j]", "A[i,k] * B[k,j] / 8"})
    CHECK(integer_factors(written_task(fmt::format("C[i,j] += {}", term), kByteMatrices).compute.stages[0])
              .has_value());
  const auto sum_of = [](int terms) {
    const Task task = written_task(
        "C += 0.5 * A[k] * B[k]",
        fmt::format(R"("extents": {{"k": {}}}, "dtypes": {{"A": "uint8", "B": "uint8"}})", terms));
    return output_for(task, {std::vector<float>(terms, 255), std::vector<float>(terms, 255)})[0];
  };
  for (const int terms : {33000, 34000}) CHECK(sum_of(terms) == doctest::Approx(0.5 * 255 * 255 * terms));
  CHECK(written_task("C[i,j] += X[i,k] * B[k,j] * s[j] + 0 * A[i,k]", kByteMatrices)
            .compute.stages[0]
            .dtype() == DType::kFloat32);
  CHECK(written_task("C[i,j] += X[i,k] * B[k,j] * A[i,j]", kByteMatrices).compute.stages[0].is_contraction());
}

TEST_CASE("the type of a result in index notation is that of its value") {
  const auto check = [](const char* expression, DType dtype, const std::vector<float>& expected) {
    CAPTURE(expression);
    const Task task =
        written_task(expression, R"("extents": {"i": 2}, "shapes": {"X": [2]}, "dtypes": {"X": "int8"})");
    CHECK(task.compute.tensors.back().dtype == dtype);
    CHECK(output_for(task, {{-128, 3}}) == expected);
  };
  check("y max= X[i - 1]", DType::kInt8, {-128});
  check("y[i] = max(X[i], X[1])", DType::kInt8, {3, 3});
  check("y[i] = -X[i]", DType::kInt32, {128, -3});
  check("y *= X[i]", DType::kInt32, {-384});
  check("y[i] = where(X[i] < 2.5, 1000, X[i])", DType::kInt32, {1000, 3});
  check("y[i] = X[i + 1] - 1", DType::kInt32, {2, -1});
  check("y[i] = centered(X[i + 1], 1)", DType::kInt32, {2, 0});
  check("y[i] = X[i] * 1e8", DType::kFloat32, {-128e8, 3e8});
  check("y[i] = 2.0 * X[i]", DType::kFloat32, {-256, 6});
  check("y[i] = X[i] * (2 * i - 1)", DType::kInt32, {128, 3});
  check("y[i] = min(i, 2, X[i])", DType::kInt32, {-128, 1});
  check("y += (X[i] + 16777214) * i - 8388608", DType::kInt32, {1});
  check("y[i] = X[i] / 2", DType::kFloat32, {-64, 1.5});
  check("y[i] = relu(X[i]) + (X[i] and 1)", DType::kFloat32, {1, 4});
  check("y[i] = quantize(X[i] * 1.5, X[1])", DType::kInt8, {-128, 7});
}

TEST_CASE("a type that an operator does not take is refused with the reason") {
  check_refusal([] { task_with(R"("op": "softmax", "shape": [3, 4], "dtype": "uint8")"); },
                "dtype: it is uint8", {"only on floats"});
  check_refusal(
      [] { task_with(R"("op": "matmul", "m": 2, "n": 5, "k": 64, "block_size": 32, "dtype": "float16")"); },
      "dtype: it is float16", {"weights in blocks"});
}

TEST_CASE("a mistake in the types of index notation names its place") {
  const auto check = [](const char* term, std::string_view more, const char* start, const char* part) {
    check_refusal(
        [&] {
          written_task(fmt::format("y[i] = {}", term), fmt::format(R"("extents": {{"i": 2}}, {})", more));
        },
        start, {part});
  };
  check("x[i]", R"("dtypes": {"z": "int8"})", "dtypes: ", "no tensor \"z\"");
  check("x[i]", R"("dtypes": {"x": "int4"})", "dtypes: x: ", "int4");
  check("x[i]", R"("dtypes": {"y": "int8"})", "dtypes: y is a result", "quantize(x, zero)");
  check("x[i]", R"("value_ranges": {"x": [0, 1]})", "value_ranges: x: ", "integer");
  check("x[i]", R"("dtypes": {"x": "uint8"}, "value_ranges": {"x": [-1, 1]})",
        "value_ranges: x: ", "0 to 255");
  check("quantize(x[i], 128)", R"("dtypes": {})", "expression: ", "8 or 16 bits");
  check("centered(x[i], 128)", R"("dtypes": {})", "expression: ", "integer tensor");
  check("centered(x[i], 0.5)", R"("dtypes": {"x": "int8"})", "expression: ", "zero point is an integer");
}

}  // namespace
}  // namespace autotune
