#include <doctest/doctest.h>

#include <algorithm>

#include "common/compiled_models.h"
#include "compile/step_code.h"
#include "ir/sizes.h"
#include "support/seeded.h"
#include "target/presets.h"

namespace autotune::small_models {
namespace {

Data counting(const graph::Ints& shape, onnx_builder::Names sizes = {}) {
  std::vector<double> values(product_of(dims_of(shape)).fixed());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) - 3;
  Data data = data_of(DType::kFloat32, shape, values, /*is_constant=*/sizes.empty());
  data.sizes = std::move(sizes);
  return data;
}

Data whole_numbers(const std::vector<double>& values) {
  return data_of(DType::kInt64, {std::ssize(values)}, values, true);
}

ExtractOptions with_dims(std::map<std::string, graph::ExtentRange> dims) {
  return {.model = {.dims = std::move(dims)}};
}

// As compiled for just the shapes of the data.
std::vector<float> fixed_result(const std::vector<NodeText>& nodes, DataByName data) {
  for (auto& entry : data) entry.second.sizes.clear();
  return evaluated(model_of(nodes, data, {"y"}), data).at(0).elements.floats();
}

TEST_CASE("attention over a range of batches and lengths copies no heads, and adds its mask as a tail") {
  const auto heads_first = onnx_builder::ints("perm", {0, 2, 1, 3});
  const std::vector<NodeText> nodes = {{"MatMul", {"x", "w"}, "projected"},
                                       {"Reshape", {"projected", "split"}, "heads"},
                                       {"Transpose", {"heads"}, "q", heads_first},
                                       {"Transpose", {"q"}, "k", onnx_builder::ints("perm", {0, 1, 3, 2})},
                                       {"MatMul", {"q", "k"}, "scores"},
                                       {"Add", {"scores", "mask"}, "masked"},
                                       {"MatMul", {"masked", "q"}, "mixed"},
                                       {"Transpose", {"mixed"}, "tokens", heads_first},
                                       {"Reshape", {"tokens", "joined"}, "y"}};
  const auto data_at = [](int64_t batch, int64_t length) {
    return DataByName{{"x", counting({batch, length, 3}, {"batch", "length"})},
                      {"mask", counting({batch, 1, 1, length}, {"batch", "", "", "length"})},
                      {"w", counting({3, 8})},
                      {"split", whole_numbers({0, 0, 2, 4})},
                      {"joined", whole_numbers({0, 0, 8})}};
  };
  const model::Model model =
      model_of(nodes, data_at(1, 1), {"y"}, with_dims({{"batch", {1, 4}}, {"length", {1, 40}}}));
  CHECK(model.steps.size() == 3);
  const model::Tuning tuning = untuned(model);
  PlanInstance instance = model::instantiate(model, compile_model(model, tuning), tuning.device);
  for (const DataByName& data : {data_at(1, 1), data_at(3, 17), data_at(4, 40)})
    CHECK(outputs_of(model, instance, data).at(0).elements.floats() == fixed_result(nodes, data));
}

TEST_CASE("the parts of a Concat are written straight into the whole, though either may be empty") {
  const std::vector<NodeText> nodes = {
      {"MatMul", {"a", "w"}, "first"},
      {"MatMul", {"b", "w"}, "second"},
      {"Concat", {"first", "second"}, "y", onnx_builder::integer("axis", 0)}};
  const auto data_at = [](int64_t m, int64_t n) {
    return DataByName{
        {"a", counting({m, 3}, {"m"})}, {"b", counting({n, 3}, {"n"})}, {"w", counting({3, 5})}};
  };
  const model::Model model = model_of(nodes, data_at(1, 1), {"y"}, with_dims({{"m", {0, 9}}, {"n", {0, 9}}}));
  CHECK(model.steps.size() == 2);
  const model::Tuning tuning = untuned(model);
  PlanInstance instance = model::instantiate(model, compile_model(model, tuning), tuning.device);
  for (const DataByName& data : {data_at(0, 9), data_at(4, 0), data_at(2, 3), data_at(0, 0)})
    CHECK(outputs_of(model, instance, data).at(0).elements.floats() == fixed_result(nodes, data));
}

TEST_CASE("a part is written straight into a Concat that spells its extents otherwise") {
  const auto halving = onnx_builder::ints("strides", {2});
  const std::vector<NodeText> nodes = {{"Conv", {"x", "w"}, "down", halving},
                                       {"ConvTranspose", {"down", "w"}, "up", halving},
                                       {"Concat", {"x", "up"}, "y", onnx_builder::integer("axis", 1)}};
  const DataByName data = {{"x", counting({1, 3, 10}, {"", "", "length"})}, {"w", counting({3, 3, 2})}};
  const model::Model model = model_of(nodes, data, {"y"}, with_dims({{"length", {2, 40}}}));
  CHECK(compiled_and_run(model, data).at(0).elements.floats() == fixed_result(nodes, data));
  DataByName fixed = data;
  fixed.at("x").sizes.clear();
  CHECK(model.steps.size() == model_of(nodes, fixed, {"y"}).steps.size());
}

struct RangedLayer {
  static DataByName data_at(int64_t rows) {
    return {{"x", counting({rows, 40}, {"rows"})}, {"w", counting({40, 40})}};
  }

  model::CompiledStep compiled_step(const model::Tuning& by) const {
    const model::Arranger arranger(model);
    return model::variants_of(model, arranger.lives(), arranger.arrange(by).at(0), by).at(0);
  }

  // One that the default does not have, and which packs the weights as that does, or not.
  Config other_config(bool packs_alike) const {
    const auto space = make_schedule_space(model.steps.at(0).compute, tuning.device, tuning.cache);
    const model::CompiledStep usual = compiled_step(tuning);
    model::Tuning other = tuning;
    Random random(1);
    for (int tries = 0; tries < 1000; ++tries) {
      const std::optional<Point> point = space->draw(random);
      if (!point || point == space->default_point()) continue;
      other.choices.begin()->second.config = space->config_of(*point);
      const model::CompiledStep drawn = compiled_step(other);
      if ((drawn.packing == usual.packing) == packs_alike) return drawn.config;
    }
    FAIL("the space has no such config");
    return {};
  }

  // From 10 rows on, that config is the winner.
  model::Executable compiled_with(const Config& for_many_rows) const {
    model::Tuning split = tuning;
    model::Choice& choice = split.choices.begin()->second;
    choice.config = compiled_step(tuning).config;
    choice.intervals = {{0, *choice.config},
                        {work_of(model.steps[0].task->compute).at({{"rows", 10}}), for_many_rows}};
    return compile_model(model, split);
  }

  std::vector<NodeText> nodes = {{"MatMul", {"x", "w"}, "y"}};
  model::Model model = model_of(nodes, data_at(1), {"y"}, with_dims({{"rows", {1, 64}}}));
  model::Tuning tuning = untuned(model);
};

TEST_CASE("each interval of sizes runs its own winner, on one copy of the packed weights") {
  const RangedLayer layer;
  const model::Executable executable = layer.compiled_with(layer.other_config(true));
  REQUIRE(executable.distinct_steps.size() == 2);
  CHECK(std::ranges::count(executable.plan.buffers, Contents::kDerived, &Buffer::contents) == 1);
  PlanInstance instance = model::instantiate(layer.model, executable, layer.tuning.device);
  for (const int64_t rows : {1, 9, 10, 64}) {
    CHECK(holds_at(executable.distinct_steps[0].serves, {{"rows", rows}}) == (rows < 10));
    CHECK(holds_at(executable.distinct_steps[1].serves, {{"rows", rows}}) == (rows >= 10));
    const DataByName data = RangedLayer::data_at(rows);
    CHECK(outputs_of(layer.model, instance, data).at(0).elements.floats() == fixed_result(layer.nodes, data));
  }
}

TEST_CASE("an interval's winner that would need a second copy of the weights is passed over") {
  RangedLayer layer;
  layer.tuning.device = preset_target(parse_target("cpu:zen3"));  // with 16 lanes, all its configs pack alike
  const model::Executable executable = layer.compiled_with(layer.other_config(false));
  REQUIRE(executable.distinct_steps.size() == 1);
  CHECK(is_true(executable.distinct_steps[0].serves));
}

TEST_CASE("a range whose upper end does not fit the device is refused") {
  RangedLayer layer;
  layer.tuning.device.memory_bytes = 10'000;
  CHECK_THROWS_WITH_AS(compile_model(layer.model, layer.tuning),
                       doctest::Contains("upper ends of its ranges"), InputError);
}

}  // namespace
}  // namespace autotune::small_models
