// Steps that are fused in bands give what they give one after another.
#include "model/bands.h"

#include <doctest/doctest.h>

#include "common/rounds.h"
#include "compile/step_code.h"
#include "nets.h"

namespace autotune::small_models {
namespace {

using model::Arranger;
using model::Fusion;
using model::StepRun;
using onnx_builder::integer;
using onnx_builder::ints;

std::vector<Data> run_with(const model::Model& model, const model::Tuning& tuning, const DataByName& data,
                           int64_t groups) {
  const model::Executable executable = compile_model(model, tuning);
  REQUIRE(executable.fused() == groups);
  PlanInstance instance = model::instantiate(model, executable, tuning.device);
  return outputs_of(model, instance, data);
}

// Every way to fuse at least so many steps.
std::vector<std::pair<StepRun, Fusion>> fusions_of(const model::Model& model, size_t fewest) {
  std::vector<std::pair<StepRun, Fusion>> all;
  const model::ArrayLives lives(model);
  for (size_t first = 0; first < model.steps.size(); ++first) {
    for (size_t end = first + fewest; end <= std::min(model.steps.size(), first + model::kMostFusedSteps);
         ++end) {
      for (size_t outer_axes = 0; outer_axes < 3; ++outer_axes) {
        if (cut_into_bands(model, lives, {first, end}, outer_axes))
          all.push_back({{first, end}, {outer_axes}});
      }
    }
  }
  return all;
}

// With bands of any height, and any configs within them.
void check_fusions(const model::Model& model, const std::vector<DataByName>& calls, size_t fewest, int tries,
                   Random& random) {
  const model::Tuning apart = on_two_threads(model);
  std::vector<std::vector<Data>> expected;
  for (const DataByName& data : calls) expected.push_back(compiled_and_run(model, data));
  const auto fusions = fusions_of(model, fewest);
  REQUIRE_FALSE(fusions.empty());
  for (int i = 0; i < cases(tries); ++i) {
    auto [run, fusion] = fusions[random.below(fusions.size())];
    fusion.rows = 1 + static_cast<int64_t>(random.below(i % 2 == 0 ? 12 : 4));
    for (size_t s = run.first; s < run.end; ++s) {
      const auto space = model::space_of(model.steps[s], apart);
      fusion.configs.push_back(space->config_of(space->draw(random).value()));
    }
    INFO("steps ", run.first, " to ", run.end, ": ", to_config(fusion).dump());
    model::Tuning tuning = apart;
    tuning.in_place[Arranger(model).key_of(run, tuning)] = to_config(fusion);
    const model::Executable executable = compile_model(model, tuning);
    REQUIRE(executable.fused() == 1);
    PlanInstance instance = model::instantiate(model, executable, tuning.device);
    for (size_t c = 0; c < calls.size(); ++c) check_alike(outputs_of(model, instance, calls[c]), expected[c]);
  }
}

std::string attention(Net& net, int64_t heads, int64_t tokens, const std::string& size = {}) {
  const std::string queries = net.input({heads, tokens, 16}, {"", size, ""});
  const std::string keys = net.input({heads, 16, tokens}, {"", "", size});
  const std::string scores =
      net.add("Add", {net.add("MatMul", {queries, keys}), net.input({1, 1, tokens}, {"", "", size})});
  const std::string weights = net.add("Softmax", {scores});
  return net.add("MatMul", {weights, net.add("Tanh", {net.input({heads, tokens, 24}, {"", size, ""})})});
}

TEST_CASE("expanding, depthwise and projecting convolutions are one kernel") {
  Random random(1);
  for (const int64_t stride : {1, 2}) {
    Net net;
    const std::string x = net.conv(net.input({stride, 3, 19, 9}), 3, 32, 3);
    const std::string wide = net.add("Relu", {net.conv(x, 32, 48, 1)});
    const std::string narrow = net.conv(net.add("Relu", {net.conv(wide, 48, 48, 3, stride, 48)}), 48, 32, 1);
    check_fusions(net.model({stride == 1 ? net.add("Add", {narrow, x}) : narrow}), {net.data}, 3, 2, random);
  }
}

TEST_CASE("halos add up over windows, strides, dilations and pools") {
  Random random(2);
  Net net;
  const std::string first =
      net.conv(net.conv(net.input({1, 8, 37, 11}), 8, 16, 3, 1, 1, 2), 16, 8, 5, 1, 1, 1, 0);
  const std::string pooled =
      net.add("MaxPool", {first},
              ints("kernel_shape", {3, 3}) + ints("strides", {2, 2}) + ints("pads", {1, 1, 1, 1}));
  check_fusions(net.model({net.conv(pooled, 8, 3, 3)}), {net.data}, 2, 4, random);
}

TEST_CASE("the parts of a Concat are written into one band") {
  Random random(3);
  Net net;
  const std::string x = net.add("Relu", {net.conv(net.input({1, 5, 14, 7}), 5, 8, 1)});
  const std::string both =
      net.add("Concat", {net.conv(x, 8, 20, 1), net.conv(x, 8, 12, 3)}, integer("axis", 1));
  check_fusions(net.model({net.conv(both, 32, 9, 1, 2)}), {net.data}, 4, 2, random);
}

TEST_CASE("sums of integers and of floats are fused") {
  Random random(7);
  Net net;
  const auto bytes = [&](const std::string& x) {
    return net.add("Cast", {net.add("Abs", {x})}, integer("to", 2));
  };
  const std::string x = bytes(net.add("Mul", {net.input({24, 32}), net.values({32}, 9)}));
  const std::string sums = net.add("MatMulInteger", {x, bytes(net.values({32, 32}, 4))});
  const std::string y = net.dense(net.add("Tanh", {net.add("Cast", {sums}, integer("to", 1))}), 32, 32);
  check_fusions(net.model({y}), {net.data}, 3, 3, random);
}

TEST_CASE("a normalisation, an MLP and three projections are one kernel, at any length") {
  Random random(4);
  for (const bool varies : {false, true}) {
    Net net;
    const std::string x = net.dense(net.input({23, 32}, {varies ? "tokens" : "", ""}), 32, 32);
    const std::string normal = net.add("LayerNormalization", {x, net.values({32}, 1), net.values({32}, 1)});
    const std::string y =
        net.add("Add", {net.dense(net.add("Tanh", {net.dense(normal, 32, 256)}), 256, 32), x});
    const model::Model model =
        net.model({y, net.dense(y, 32, 24), net.dense(y, 32, 24), net.dense(y, 32, 40)},
                  varies ? std::vector<std::string>{"tokens=1..23"} : std::vector<std::string>());
    check_fusions(
        model, varies ? std::vector{net.data, shortened(net, 1), shortened(net, 10)} : std::vector{net.data},
        6, 1, random);
  }
}

TEST_CASE("convolutions along a length that varies are fused with their halos") {
  Random random(5);
  Net net;
  const std::string x = net.conv(net.input({1, 8, 40, 1}, {"", "", "samples", ""}), 8, 16, 1);
  const std::string y = net.conv(net.add("Relu", {net.conv(x, 16, 16, 5)}), 16, 8, 3, 1, 1, 3);
  check_fusions(net.model({y}, {"samples=1..40"}),
                {net.data, shortened(net, 1), shortened(net, 2), shortened(net, 17)}, 3, 2, random);
}

TEST_CASE("attention is one kernel, also where its values are made after its softmax") {
  Random random(6);
  Net fixed;
  const std::string y = attention(fixed, 3, 21);
  check_fusions(fixed.model({y}), {fixed.data}, 3, 2, random);
  Net open;
  const model::Model model = open.model({attention(open, 3, 140, "tokens")}, {"tokens=1..140"});
  check_fusions(model, {open.data, shortened(open, 1), shortened(open, 33)}, 3, 1, random);
}

TEST_CASE("with no log, attention over 4,096 tokens needs under 4 MiB of scratch a thread, and no scores") {
  for (const bool varies : {false, true}) {
    Net net;
    const std::string y = attention(net, 2, 4096, varies ? "tokens" : "");
    const model::Model model =
        net.model({y}, varies ? std::vector<std::string>{"tokens=1..4096"} : std::vector<std::string>());
    const Plan plan = compile_model(model, on_two_threads(model)).plan;
    for (const Launch& launch : plan.call) CHECK(launch.scratch_bytes < 4 << 20);
    for (const Buffer& buffer : plan.buffers) CHECK(buffer.bytes < 1 << 20);
  }
}

TEST_CASE("the bands of attention have many queries, however far its range reaches") {
  for (const char* range : {"tokens=1..512", "tokens=1..16384"}) {
    Net net;
    const model::Model model = net.model({attention(net, 2, 8, "tokens")}, {range});
    const std::vector<model::Unit> units = model::Arranger(model).arrange(on_two_threads(model));
    CHECK(std::ranges::any_of(
        units, [](const model::Unit& unit) { return unit.fusion && unit.fusion->rows >= 24; }));
  }
}

TEST_CASE("what others read has no halo, and a reduction over the rows ends a run") {
  Net net;
  const std::string x = net.conv(net.input({1, 8, 12, 12}), 8, 8, 1);
  const std::string y = net.conv(x, 8, 8, 3);
  const model::Model model = net.model({net.add("Mul", {net.add("GlobalAveragePool", {y}), x})});
  std::vector<size_t> tasks;
  for (size_t s = 0; s < model.steps.size(); ++s) {
    if (model.steps[s].task) tasks.push_back(s);
  }
  REQUIRE(tasks.size() == 3);
  for (const auto& [run, fusion] : fusions_of(model, 2))
    CHECK_FALSE((run.holds({tasks[0], tasks[1] + 1}) || run.holds({tasks[1], tasks[2] + 1})));
}

TEST_CASE(
    "a choice in the log may part steps that are fused by default, and one that does not fit is passed "
    "over") {
  Net net;
  const model::Model model = net.model({attention(net, 4, 600)});
  model::Tuning tuning = on_two_threads(model);
  const std::vector<Data> fused = run_with(model, tuning, net.data, 1);
  const std::string key = Arranger(model).arrange(tuning).back().key;
  for (const Config& config :
       {to_config(Fusion()), to_config(Fusion{7, 4}), Json::object({{"rows", "many"}})}) {
    tuning.in_place[key] = config;
    check_alike(run_with(model, tuning, net.data, 0), fused);
  }
}

}  // namespace
}  // namespace autotune::small_models
