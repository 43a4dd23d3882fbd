// Operators compute what they should.
#include <doctest/doctest.h>

#include <set>

#include "common/naive.h"
#include "common/random_integer_tasks.h"
#include "common/random_tasks.h"
#include "ops/epilogue.h"
#include "task/task.h"

namespace autotune {
namespace {

Task task_of(std::string_view text) { return make_task(Json::parse(text)); }

std::vector<float> reference_of(const Task& task, const TensorValues& given) {
  TensorValues arguments = given;
  arguments.resize(task.compute.tensors.size());
  return evaluate_reference(task.compute, std::move(arguments), 1).back().floats();
}

void check_against_naive(const Task& task, const TensorValues& arguments) {
  const std::string definition = task.definition.dump();
  CAPTURE(definition);
  const std::vector<float> found = reference_of(task, arguments);
  const std::vector<double> expected = naive_result(task.definition, arguments);
  REQUIRE(found.size() == expected.size());
  // Temporaries are rounded to float32, which a small variance magnifies; the output is rounded to its dtype.
  const double allowed = task.compute.tensors.back().dtype != DType::kFloat32 ? 0x1p-8
                         : task.compute.stages.size() > 1                     ? 2e-5
                                                                              : 1e-6;
  size_t wrong = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const bool close = std::abs(found[i] - expected[i]) <= allowed * (1 + std::abs(expected[i]));
    if (!close && !(std::isnan(found[i]) && std::isnan(expected[i]))) ++wrong;
  }
  CHECK(wrong == 0);
}

void check_example(std::string_view spelling, const TensorValues& arguments,
                   const std::vector<float>& expected) {
  const Task task = task_of(spelling);
  CHECK(reference_of(task, arguments) == expected);
  check_against_naive(task, arguments);
}

std::string names_of(const auto& things) {
  std::string names;
  for (const auto& thing : things) names += (names.empty() ? "" : " ") + thing.name;
  return names;
}

TEST_CASE("examples worked out by hand") {
  check_example(
      R"({"op": "conv", "in_channels": 1, "out_channels": 1, "size": [5], "kernel": 2, "stride": 2,
          "dilation": 2, "pad": [1, 2]})",
      {{1, 2, 3, 4, 5}, {10, 1}}, {2, 24, 40});
  check_example(
      R"({"op": "conv_transpose", "in_channels": 1, "out_channels": 1, "size": [2], "kernel": 3, "stride": 2,
          "pad": [1, 0], "output_pad": 1})",
      {{1, 2}, {1, 10, 100}}, {10, 102, 20, 200, 0});
  check_example(R"({"op": "conv_transpose", "in_channels": 2, "out_channels": 2, "size": [1], "kernel": 1})",
                {{1, 10}, {1, 2, 3, 4}}, {31, 42});
  check_example(
      R"({"op": "matmul", "m": 1, "n": 2, "k": 2, "transpose_b": true, "epilogue": ["bias", "relu"]})",
      {{1, 10}, {1, 2, 3, 4}, {-30, 5}}, {0, 48});
}

TEST_CASE("pools, reductions and broadcasts worked out by hand") {
  const TensorValues ramp = {{-1, -2, -3, -4, -5}};
  const auto pool = [](const std::string& fields) {
    return R"({"channels": 1, "size": [5], )" + fields + "}";
  };
  check_example(pool(R"("op": "max_pool", "kernel": 2, "stride": 2, "pad": [1, 0])"), ramp, {-1, -2, -4});
  check_example(pool(R"("op": "avg_pool", "kernel": 2, "stride": 2, "pad": [1, 0])"), ramp, {-1, -2.5, -4.5});
  // The last window hangs over the end, and what lies there is not padding.
  check_example(
      pool(R"("op": "avg_pool", "kernel": 2, "stride": 2, "ceil_mode": true, "count_include_pad": true)"),
      ramp, {-1.5, -3.5, -5});
  // A fourth window would start on the padding.
  check_example(
      pool(
          R"("op": "avg_pool", "kernel": 2, "stride": 2, "pad": 1, "ceil_mode": true, "count_include_pad": true)"),
      ramp, {-0.5, -2.5, -4.5});
  check_example(R"({"op": "reduce", "kind": "l2", "shape": [2, 2], "axes": 0})", {{3, 5, 4, 12}}, {5, 13});
  check_example(R"({"op": "reduce", "kind": "log_sum", "shape": [2, 2]})", {{2, -3, 1.5, 0.5}}, {0});
  check_example(R"({"op": "softmax", "shape": [2, 2]})", {{500, 500, -3, -3}}, {0.5, 0.5, 0.5, 0.5});
  check_example(R"({"op": "layer_norm", "shape": [2], "epsilon": 0})", {{10001, 10005}, {2, 3}, {10, 20}},
                {8, 23});
  check_example(
      R"({"op": "lrn", "channels": 2, "size": [1], "window": 2, "alpha": 2, "beta": 0.5, "bias": 0})",
      {{0, 4}}, {0, 1});
  check_example(R"({"op": "matmul", "batch_a": [2, 1], "batch_b": [3], "m": 1, "n": 1, "k": 1})",
                {{1, 10}, {1, 2, 3}}, {1, 2, 3, 10, 20, 30});
}

TEST_CASE("random tasks agree with the naive implementation") {
  Random random(1);
  for (int i = 0; i < 700; ++i) {
    const Task task = make_task(random_task(random));
    check_against_naive(task, test_arguments(task.compute));
  }
}

TEST_CASE("every epilogue agrees with the naive implementation, far from zero too") {
  const std::vector<float> values = {-80, -20, -6.5, -3, -2.5, -1, -0.125, 0, 0.125, 1, 2.5, 3, 6.5, 20, 80};
  for (const EpilogueKind& kind : epilogue_kinds()) {
    if (kind.quantizes || kind.dequantizes) continue;  // integers_test.cpp has those
    const Task task = make_task(Json::object({{"op", "matmul"},
                                              {"m", 1},
                                              {"n", values.size()},
                                              {"k", 1},
                                              {"epilogue", Json::array({kind.name})}}));
    TensorValues arguments = test_arguments(task.compute);
    arguments[0] = {1};
    arguments[1] = values;
    check_against_naive(task, arguments);
  }
}

TEST_CASE("random tasks use every epilogue") {
  Random random(2);
  std::set<std::string> used;
  for (int i = 0; i < 1000; ++i) {
    const Json task = i % 10 == 0 ? random_integer_task(random) : random_task(random);
    for (const Json& step : task.at("epilogue").as_array())
      used.insert((step.is_object() ? step.at("op") : step).as_string());
  }
  CHECK(used.size() == epilogue_kinds().size());
}

TEST_CASE("tensors and axes have the names and the order that configs rely on") {
  Json conv = Json::parse(R"({"op": "conv", "in_channels": 4, "out_channels": 6, "groups": 2, "size": [5, 7],
                              "kernel": 3, "epilogue": ["bias", "add", "relu", "add"]})");
  const Compute last = make_task(conv).compute;
  CHECK(names_of(last.tensors) == "X W bias add add2 Y");
  CHECK(names_of(last.stages.at(0).spatial) == "n oh ow g oc");
  CHECK(names_of(last.stages.at(0).reduce) == "kh kw ic");
  CHECK(last.tensors[1].shape == Dims{6, 2, 3, 3});
  CHECK(last.tensors[2].role == Role::kConstant);
  CHECK(last.tensors[3].role == Role::kInput);
  CHECK(names_of(make_task(conv.set("layout", "NCHW")).compute.stages.at(0).spatial) == "n g oc oh ow");
}

TEST_CASE("stages share the names of their axes, and keep float32 between them") {
  const Compute softmax =
      task_of(R"({"op": "softmax", "shape": [2, 3, 5, 7], "axis": 2, "dtype": "float16"})").compute;
  CHECK(names_of(softmax.tensors) == "X max exponential reciprocal Y");
  CHECK(softmax.tensors[0].shape == Dims{6, 5, 7});
  for (const Tensor& tensor : softmax.tensors) {
    CHECK((tensor.dtype == DType::kFloat32) == (tensor.role == Role::kTemporary));
  }
  for (const Stage& stage : softmax.stages) {
    CHECK(names_of(stage.spatial) == (stage.reduce.empty() ? "outer axis inner" : "outer inner"));
  }
  const Compute sum =
      task_of(R"({"op": "reduce", "kind": "sum", "shape": [2, 1, 3, 4, 5], "axes": [0, 2, 4]})").compute;
  CHECK(sum.tensors[0].shape == Dims{1, 6, 4, 5});
  CHECK(names_of(sum.stages.at(0).reduce) == "axis axis2");
}

TEST_CASE("flops and summaries follow the operator's definition") {
  const Task conv = task_of(R"({"op": "conv", "in_channels": 8, "out_channels": 6, "size": 10, "kernel": 3,
                                "stride": 2, "pad": 1, "groups": 2, "epilogue": ["bias"]})");
  CHECK(conv.flops == 2 * 5 * 5 * 6 * 4 * 3 * 3);
  CHECK(conv.summary == "conv 1x10x10x8 * 6x4x3x3 stride 2x2 groups 2 +bias");
  const Task up = task_of(
      R"({"op": "conv_transpose", "in_channels": 8, "out_channels": 6, "size": 10, "kernel": 3, "stride": 2})");
  CHECK(up.flops == 2 * 10 * 10 * 8 * 6 * 3 * 3);
  const Task matmul = task_of(R"({"op": "matmul", "batch": 2, "m": 3, "n": 5, "k": 7, "transpose_b": true})");
  CHECK(matmul.flops == 2 * 2 * 3 * 5 * 7);
  CHECK(matmul.summary == "matmul 2x3x7 * 2x5x7^T");
}

}  // namespace
}  // namespace autotune
