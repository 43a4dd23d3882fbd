#include <doctest/doctest.h>

#include <cmath>

#include "common/small_models.h"
#include "ir/traverse.h"

namespace autotune::small_models {
namespace {

using onnx_builder::integer;

Data matrix(DType dtype, const std::vector<double>& values, bool is_constant = false) {
  return data_of(dtype, {2, 2}, values, is_constant);
}

std::vector<float> result_of(const model::Model& model, const DataByName& data) {
  return evaluated(model, data).at(0).elements.floats();
}

TEST_CASE("followers become the tail of a task that keeps its key, and its weights as they are") {
  const DataByName data = {{"x", matrix(DType::kFloat32, {47, 94, 0, 1})},
                           {"w", matrix(DType::kFloat32, {1, 0, 0, 1}, true)},
                           {"cell", data_of(DType::kFloat32, {2}, {47, 47}, true)}};
  const model::Model model = model_of(
      {{"MatMul", {"x", "w"}, "a"}, {"Div", {"a", "cell"}, "b"}, {"Floor", {"b"}, "y"}}, data, {"y"});
  REQUIRE(model.steps.size() == 1);
  const model::Step& step = model.steps[0];
  CHECK(step.task->key == model.workload.tasks.at(0).key);
  CHECK(*model.arrays[step.arrays[1]].data == *data.at("w").elements.bytes());
  CHECK(result_of(model, data) == std::vector<float>{1, 2, 0, 0});
}

TEST_CASE("a merged tail rounds or wraps as the store that it replaces") {
  const auto widened = [](DType dtype, double large) {
    const DataByName data = {{"x", matrix(dtype, {large, 1, 2, 3})},
                             {"w", matrix(dtype, {1, 0, 1, 0}, true)}};
    const model::Model model = model_of(
        {{"MatMul", {"x", "w"}, "a"}, {"Cast", {"a"}, "y", integer("to", onnx_number(DType::kFloat64))}},
        data, {"y"});
    CHECK(model.steps.size() == 1);
    return evaluated(model, data).at(0).elements.number(0);
  };
  CHECK(widened(DType::kFloat16, 2048) == 2048);
  CHECK(widened(DType::kBFloat16, 256) == 256);
  CHECK(widened(DType::kInt32, 0x1p31 - 1) == -0x1p31);
  CHECK(widened(DType::kInt64, 0x1p40) == 0x1p40 + 1);
}

TEST_CASE("a residual joins the task whose key has it") {
  const DataByName data = {{"x", matrix(DType::kFloat32, {1, 2, 3, 4})},
                           {"w", matrix(DType::kFloat32, {1, 0, 0, 1}, true)}};
  for (const onnx_builder::Names& terms : {onnx_builder::Names{"a", "b"}, onnx_builder::Names{"b", "a"}}) {
    const model::Model model = model_of(
        {{"MatMul", {"x", "w"}, "a"}, {"MatMul", {"w", "x"}, "b"}, {"Add", terms, "y"}}, data, {"y"});
    REQUIRE(model.steps.size() == 2);
    for (const model::Step& step : model.steps) {
      CHECK(parts_of(step.compute.stages.back().tail, Op::kLoad).size() ==
            step.task->definition.at("epilogue").as_array().size());
    }
    CHECK(result_of(model, data) == std::vector<float>{2, 4, 6, 8});
  }
}

TEST_CASE("the parts of a Concat are written straight into the whole") {
  const DataByName data = {{"x", matrix(DType::kInt32, {1, -2, 3, -4})},
                           {"w", matrix(DType::kInt32, {2, 0, 0, 2}, true)}};
  const model::Model model = model_of({{"MatMul", {"x", "w"}, "a"},
                                       {"MatMul", {"a", "w"}, "b"},
                                       {"Concat", {"a", "b"}, "y", integer("axis", 1)}},
                                      data, {"y"});
  CHECK(model.steps.size() == 2);
  CHECK(result_of(model, data) == std::vector<float>{2, -4, 4, -8, 6, -8, 12, -16});
}

}  // namespace
}  // namespace autotune::small_models
