#include "run/checking.h"

#include <doctest/doctest.h>

#include <cstdlib>

#include "common/compiled_models.h"

namespace autotune::small_models {
namespace {

// x * x + term
model::Model squares_plus(DType dtype, double term) {
  const DataByName data = {{"x", data_of(dtype, {100}, std::vector<double>(100))},
                           {"term", data_of(dtype, {}, {term}, true)}};
  return model_of({{"Mul", {"x", "x"}, "square"}, {"Add", {"square", "term"}, "y"}}, data, {"y"});
}

// Whether the code of one model passes for that of another, which has the same arrays.
bool passes_for(const model::Model& compiled, const model::Model& meant) {
  REQUIRE_MESSAGE(std::getenv("AUTOTUNE") != nullptr, "set AUTOTUNE to the executable, as ctest does");
  model::Runner runner({.names = {"exec:" + std::string(std::getenv("AUTOTUNE")) + " serve"}},
                       {.threads = 1});
  model::Executable executable = compile_model(compiled, untuned(compiled));
  executable.distinct_steps.at(0).example = &meant.steps.at(0);
  try {
    return check_kernels(meant, executable, runner) == 0;
  } catch (const model::NoValidKernel&) {
    return false;
  }
}

TEST_CASE("an integer kernel that is off by one is wrong, however large its results") {
  for (const DType dtype : {DType::kInt64, DType::kInt32, DType::kUInt8}) {
    CAPTURE(name_of(dtype));
    CHECK(passes_for(squares_plus(dtype, 2), squares_plus(dtype, 2)));
    CHECK_FALSE(passes_for(squares_plus(dtype, 3), squares_plus(dtype, 2)));
  }
}

TEST_CASE("a float kernel may be off in its last digit, and no further") {
  CHECK(passes_for(squares_plus(DType::kFloat32, 2.0000002), squares_plus(DType::kFloat32, 2)));
  CHECK_FALSE(passes_for(squares_plus(DType::kFloat32, 2.01), squares_plus(DType::kFloat32, 2)));
}

TEST_CASE("an update is checked on what it finds in its output") {
  const auto scatter = [](const std::string& reduction) {
    const DataByName data = {{"x", data_of(DType::kFloat32, {9}, std::vector<double>(9))},
                             {"at", data_of(DType::kInt64, {3}, {7, 0, 2}, true)},
                             {"new", data_of(DType::kFloat32, {3}, {0, 0, 0})}};
    model::Model model =
        model_of({{"ScatterElements", {"x", "at", "new"}, "y", onnx_builder::text("reduction", reduction)}},
                 data, {"y"});
    std::erase_if(model.steps, [](const model::Step& step) { return !step.is_update(); });
    return model;
  };
  CHECK(passes_for(scatter("add"), scatter("add")));
  CHECK_FALSE(passes_for(scatter("max"), scatter("add")));
}

}  // namespace
}  // namespace autotune::small_models
