// A model gives the same outputs however its arrays are laid out.
#include <doctest/doctest.h>

#include <set>

#include "common/rounds.h"
#include "compile/layout_choices.h"
#include "compile/step_code.h"
#include "model/state.h"
#include "nets.h"

namespace autotune::small_models {
namespace {

using model::ArrayLayout;
using onnx_builder::integer;
using onnx_builder::ints;

constexpr std::array kLayouts = {ArrayLayout::kPadded, ArrayLayout::kPlanar, ArrayLayout::kUncopied};

std::vector<std::pair<std::string, ArrayLayout>> choices_in(const model::Model& dense) {
  const model::LayoutOptions options(dense);
  std::vector<std::pair<std::string, ArrayLayout>> choices;
  for (const auto& [key, arrays] : arrays_by_layout_key(dense)) {
    for (const ArrayLayout layout : kLayouts) {
      if (options.allows(arrays.front(), layout)) choices.emplace_back(key, layout);
    }
  }
  return choices;
}

// Any configs, and a fusion where the steps allow the one that is drawn.
void arrange_at_random(const model::Model& model, model::Tuning& tuning, Random& random) {
  const model::Arranger arranger(model);
  for (size_t s = 0; s < model.steps.size(); ++s) {
    const auto space = model::space_of(model.steps[s], tuning);
    tuning.in_place[arranger.key_of({s, s + 1}, tuning)] = space->config_of(space->draw(random).value());
  }
  const size_t first = random.below(model.steps.size() - 1);
  tuning.in_place[arranger.key_of({first, first + 2}, tuning)] = to_config(model::Fusion{1, 3});
}

// Each round takes as many choices as fit together. Returns the layouts that were on offer.
std::set<ArrayLayout> check_layouts(const model::Model& dense, const std::vector<DataByName>& calls,
                                    int rounds, Random& random) {
  std::vector<std::vector<Data>> expected;
  for (const DataByName& data : calls) expected.push_back(compiled_and_run(dense, data));
  const auto choices = choices_in(dense);
  std::set<ArrayLayout> offered;
  for (const auto& [key, layout] : choices) offered.insert(layout);
  for (int round = 0; round < cases(rounds); ++round) {
    model::Tuning tuning = on_two_threads(dense);
    const ArrayLayout favourite = kLayouts[kLayouts.size() - 1 - round % kLayouts.size()];
    for (const auto& [key, layout] : choices) {
      if (layout == favourite || (!tuning.in_place.contains(key) && random.below(2) == 0))
        tuning.in_place[key] = to_config(layout);
    }
    model::Model model = dense;
    lay_out(model, tuning);
    if (round > 0) arrange_at_random(model, tuning, random);
    INFO("round ", round);
    const model::Executable executable = compile_model(model, tuning);
    PlanInstance instance = model::instantiate(model, executable, tuning.device);
    for (size_t c = 0; c < calls.size(); ++c) check_alike(outputs_of(model, instance, calls[c]), expected[c]);
  }
  return offered;
}

TEST_CASE("convolutions, a pool and a Concat take every layout") {
  Random random(1);
  Net net;
  const std::string x = net.add("Relu", {net.conv(net.input({2, 3, 13, 9}), 3, 24, 3, 2)});
  const std::string narrow = net.conv(net.conv(x, 24, 24, 3, 1, 24), 24, 5, 1);
  const std::string both =
      net.add("Concat", {net.conv(narrow, 5, 20, 1), net.conv(narrow, 5, 7, 3)}, integer("axis", 1));
  const std::string pooled = net.add("MaxPool", {both}, ints("kernel_shape", {2, 2}));
  CHECK(check_layouts(net.model({net.conv(pooled, 27, 6, 3), narrow}), {net.data}, 3, random).size() == 3);
}

TEST_CASE("layouts hold at every length of a range") {
  Random random(2);
  Net net;
  const std::string x = net.conv(net.input({1, 4, 30, 2}, {"", "", "samples", ""}), 4, 20, 3);
  const model::Model model = net.model({net.conv(net.conv(x, 20, 6, 1), 6, 3, 3)}, {"samples=1..30"});
  CHECK(check_layouts(model, {net.data, shortened(net, 1), shortened(net, 13)}, 3, random).size() == 3);
}

TEST_CASE("the rows between products and normalisations may be padded") {
  Random random(3);
  Net net;
  const std::string x = net.dense(net.input({7, 20}), 20, 256);
  const std::string normal = net.add("LayerNormalization", {x, net.values({256}, 1), net.values({256}, 1)});
  const std::string y =
      net.add("Softmax", {net.dense(net.add("Add", {net.dense(normal, 256, 256), x}), 256, 21)});
  CHECK(check_layouts(net.model({y}), {net.data}, 2, random).contains(ArrayLayout::kPadded));
}

TEST_CASE("a convolution may read the model's input and write its output where they lie") {
  Net net;
  model::Model model = net.model({net.conv(net.input({1, 3, 8, 8}), 3, 4, 3)});
  REQUIRE(model.steps.size() == 3);
  model::Tuning tuning = on_two_threads(model);
  for (const auto& [key, arrays] : arrays_by_layout_key(model))
    tuning.in_place[key] = Json::object({{"layout", "tiled"}});
  CHECK(lay_out(model, tuning).size() == 3);
  for (auto& [key, config] : tuning.in_place) config = to_config(ArrayLayout::kUncopied);
  CHECK(lay_out(model, tuning) == std::vector<size_t>{1});
}

TEST_CASE("a state is read where it lies, but not overwritten while it is read") {
  Net net;
  const std::string x = net.input({1, 3, 8, 8});
  const std::string y = net.conv(x, 3, 3, 3);
  model::Model model = net.model({y});
  model::Tuning tuning = on_two_threads(model);
  for (const auto& [key, arrays] : arrays_by_layout_key(model))
    tuning.in_place[key] = to_config(ArrayLayout::kUncopied);
  bind_state(model, std::vector{y + "=" + x});
  CHECK(lay_out(model, tuning) == std::vector<size_t>{1, 2});
}

}  // namespace
}  // namespace autotune::small_models
