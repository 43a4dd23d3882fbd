// Winograd's algorithms on the inputs and weights that they alone would get wrong.
#include <doctest/doctest.h>

#include <cmath>

#include "common/run_on_values.h"
#include "common/run_program.h"
#include "common/term_sizes.h"
#include "ir/sizes.h"
#include "measure/stress_inputs.h"
#include "schedule/schedule.h"
#include "task/task.h"
#include "worker/trial.h"

namespace autotune {
namespace {

constexpr int kChannels = 24;
constexpr int kHeight = 17;
constexpr int kWidth = 20;

Compute layer(const char* more = "") {
  return make_task(Json::parse(
                       std::string(R"({"op": "conv", "in_channels": 24, "out_channels": 11, "size": [17, 20],
      "kernel": 3, "pad": 1)") +
                       more + "}"))
      .compute;
}

// What becomes of a value from [-1, 1).
using ImageChange = float (*)(float value, int row, int column, int channel);
using WeightChange = float (*)(float value, int filter, int channel, int tap);

float same(float value, int, int, int) { return value; }
float outlier(float x, int row, int column, int channel) {
  return row == 8 && column == 6 && channel == 3 ? 1e6F : x;
}
float edge(float x, int, int column, int) { return column < 7 ? 0 : 255 * x; }

struct Scene {
  const char* name;
  ImageChange image;
  WeightChange weights = same;
};

const Scene kScenes[] = {
    {"an outlier", outlier},
    {"a modest outlier",
     [](float x, int r, int c, int ch) { return r == 8 && c == 6 && ch == 3 ? 2000 : x; }},
    {"a NaN", [](float x, int r, int c, int ch) { return r == 0 && c == 5 && ch == 23 ? NAN : x; }},
    {"an infinity",
     [](float x, int r, int c, int ch) { return r == 16 && c == 19 && ch == 0 ? INFINITY : x; }},
    {"an edge to black", edge},
    {"a very faint edge to black", [](float x, int r, int, int) { return r > 8 ? 0 : 1e-25F * x; }},
    {"an edge to dim", [](float x, int r, int, int) { return r > 8 ? x : 1e4F * x; }},
    {"values that overflow the transform", [](float x, int, int, int) { return 3e38F * x; },
     [](float w, int, int, int) { return 1e-6F * w; }},
    {"weights that overflow the products", same, [](float w, int, int, int) { return 2e36F * w; }},
    {"an infinite weight", same,
     [](float w, int f, int ch, int tap) { return f == 2 && ch == 1 && tap == 4 ? INFINITY : w; }},
    {"zero taps that face an outlier", outlier, [](float w, int, int, int tap) { return tap == 4 ? w : 0; }},
    {"zero taps that face an edge", edge, [](float w, int, int, int tap) { return tap % 3 == 0 ? w : 0; }},
    {"a huge channel with no weight",
     [](float x, int r, int c, int ch) { return ch == 0 ? 1e9F : outlier(x, r, c, ch); },
     [](float w, int, int ch, int) { return ch == 0 ? 0 : w; }},
    {"a huge channel with tiny weights",
     [](float x, int r, int c, int ch) { return ch == 0 ? 1e9F : outlier(x, r, c, ch); },
     [](float w, int, int ch, int) { return ch == 0 ? 1e-9F * w : w; }},
    {"filters of one channel, each with an edge of its own",
     [](float x, int, int c, int ch) { return c < ch ? 0 : x; },
     [](float w, int f, int ch, int) { return f == ch ? w : 0; }},
    {"two blocks of channels, one with an edge",
     [](float x, int, int c, int ch) { return ch < 12 && c < 7 ? 0 : x; },
     [](float w, int f, int ch, int) { return (f < 5) == (ch < 12) ? w : 0; }},
    {"a causal mask, whose taps are all on padding in a corner", same,
     [](float w, int, int, int tap) { return tap < 4 ? w : 0; }},
    {"a mask that leaves a little of each tap", same,
     [](float w, int, int, int tap) { return std::copysign(tap == 0 ? 1 : 3e-4F, w); }},
    {"one loud channel, whose taps are all on padding at an edge",
     [](float x, int, int, int ch) { return ch == 5 ? x : 1e-6F * x; },
     [](float w, int, int ch, int tap) { return ch == 5 && tap % 3 != 0 ? 1e-6F * w : w; }},
    {"the same for one filter, with the other channels black",
     [](float x, int, int, int ch) { return ch == 5 ? x : 0; },
     [](float w, int f, int ch, int tap) { return f == 3 && ch == 5 && tap < 6 ? 0 : w; }},
    {"channels that change places at an edge, each seen only on its black side",
     [](float x, int, int c, int ch) { return (ch < 12) == (c < 7) ? x : 0; },
     [](float w, int, int ch, int tap) { return tap == (ch < 12 ? 5 : 4) ? w : 0; }},
    {"an edge so faint that its squares vanish",
     [](float x, int r, int, int) { return r > 8 ? 0 : 1e-33F * x; }},
};

TensorValues arguments_of(const Compute& compute, const Scene& scene) {
  std::vector<float> image(compute.tensors[0].elements().fixed());
  std::vector<float> weights(compute.tensors[1].elements().fixed());
  fill_seeded(image, {1});
  fill_seeded(weights, {2});
  for (int i = 0; i < std::ssize(image); ++i)
    image[i] = scene.image(image[i], i / kChannels / kWidth % kHeight, i / kChannels % kWidth, i % kChannels);
  for (int i = 0; i < std::ssize(weights); ++i)
    weights[i] = scene.weights(weights[i], i / 9 / kChannels, i / 9 % kChannels, i % 9);
  TensorValues arguments(compute.tensors.size());
  arguments[0] = Elements::of(DType::kFloat32, image);
  arguments[1] = Elements::of(DType::kFloat32, weights);
  return arguments;
}

Program without_repair(Program program) {
  program.kernels.pop_back();
  return program;
}

TEST_CASE("under Winograd, a value affects only the outputs whose window holds it") {
  CpuDevice device(detect_host());
  const Compute compute = layer();
  const std::vector<Isa> isas = runnable_isas();
  size_t turn = 0;
  for (const char* algorithm : {"winograd6", "winograd4", "winograd2"}) {
    const Target target = host_with(isas[turn++ % isas.size()]);
    const Program program = lowered_as(compute, target, algorithm);
    Planner planner(target);
    for (const Scene& scene : kScenes) {
      INFO(std::string(algorithm), " with ", std::string(scene.name));
      const TensorValues arguments = arguments_of(compute, scene);
      CHECK(spoiled_outputs(compute, arguments,
                            run_on_values(device, planner, compute, program, arguments)) == 0);
    }
  }
}

TEST_CASE("long, dilated and strided windows are as right as the plain sum, whatever a pixel holds") {
  CpuDevice device(detect_host());
  const std::vector<Isa> isas = runnable_isas();
  const std::pair<const char*, const char*> kWindows[] = {
      {R"("size": [67], "kernel": [5], "pad": [2, 2])", "winograd4"},
      {R"("size": [67], "kernel": [7], "dilation": [3], "pad": [9, 9], "batch": 2)", "winograd4"},
      {R"("size": [90], "kernel": [11], "dilation": [5], "pad": [50, 0])", "winograd6"},
      {R"("size": [41], "kernel": [9], "stride": [2], "pad": [4, 3], "layout": "NCW")", "winograd4"},
      {R"("size": [41], "kernel": [10])", "winograd2"},
      {R"("size": [13, 22], "kernel": 3, "dilation": 2, "pad": 2)", "winograd4"},
      {R"("size": [17, 20], "kernel": 3, "stride": 2, "pad": 1)", "winograd4"},
      {R"("size": [12, 13], "kernel": 5, "pad": 2)", "winograd4"},
      {R"("size": [9, 21], "kernel": [1, 7], "pad": [0, 3, 0, 3])", "winograd2"}};
  size_t turn = 0;
  for (const auto& [window, algorithm] : kWindows) {
    const Compute compute =
        make_task(Json::parse(std::string(R"({"op": "conv", "in_channels": 24, "out_channels": 11, )") +
                              window + "}"))
            .compute;
    const Target target = host_with(isas[turn++ % isas.size()]);
    const Program program = lowered_as(compute, target, algorithm);
    Planner planner(target);
    for (const float flaw : {0.5F, 1e6F, INFINITY, NAN, 0.0F}) {
      INFO(std::string(window), " with ", flaw);
      TensorValues arguments = test_arguments(compute);
      std::vector<float> image = arguments[0].floats();
      image[image.size() / 3] = image.back() = flaw;
      if (flaw == 0) std::fill_n(image.begin(), image.size() / 2, 0.0F);
      arguments[0] = image;
      const Elements found = run_on_values(device, planner, compute, program, arguments);
      CHECK(spoiled_outputs(compute, arguments, found) == 0);
      if (flaw != 0.5F) continue;
      CHECK(*found.bytes() ==
            *run_on_values(device, planner, compute, without_repair(program), arguments).bytes());
    }
  }
}

TEST_CASE("in an image shorter than the window, a middle output may see none of the large taps") {
  CpuDevice device(detect_host());
  Planner planner(device.target());
  const Compute compute = make_task(Json::parse(R"({"op": "conv", "in_channels": 24, "out_channels": 11,
      "size": [8], "kernel": [11], "pad": [5, 5]})"))
                              .compute;
  TensorValues arguments = test_arguments(compute);
  std::vector<float> weights = arguments[1].floats();
  for (size_t i = 0; i < weights.size(); ++i) weights[i] *= i % 11 % 10 == 0 ? 1 : 1e-6F;
  arguments[1] = weights;
  const Program program = lowered_as(compute, device.target(), "winograd4");
  CHECK(spoiled_outputs(compute, arguments, run_on_values(device, planner, compute, program, arguments)) ==
        0);
}

TEST_CASE("ordinary tiles, those at the border too, are not calculated again") {
  CpuDevice device(detect_host());
  Planner planner(device.target());
  const Compute compute = layer();
  const Program program = lowered_as(compute, device.target(), "winograd4");
  const auto is_repaired = [&](ImageChange image, WeightChange weights = same) {
    const TensorValues arguments = arguments_of(compute, {"", image, weights});
    return *run_on_values(device, planner, compute, program, arguments).bytes() !=
           *run_on_values(device, planner, compute, without_repair(program), arguments).bytes();
  };
  CHECK_FALSE(is_repaired(same));
  CHECK_FALSE(is_repaired([](float x, int, int, int) { return std::max(x, 0.0F); }));
  CHECK_FALSE(is_repaired([](float x, int row, int, int) { return 1e3F * x * static_cast<float>(row + 2); }));
  CHECK_FALSE(is_repaired([](float x, int, int, int) { return 1e17F * x; }));
  CHECK_FALSE(is_repaired([](float x, int, int, int) { return 1e-15F * x; }));
  CHECK_FALSE(is_repaired(
      same, [](float w, int f, int ch, int tap) { return f == ch && ch < 3 && tap > 0 ? 0 : w; }));
  CHECK(is_repaired(outlier));
}

TEST_CASE("nor are they where a range lets the image be empty") {
  CpuDevice device(detect_host());
  Planner planner(device.target());
  const Compute compute = make_task(Json::parse(R"({"op": "conv", "in_channels": 24, "out_channels": 11,
      "size": ["n"], "kernel": [7], "pad": [3, 3], "dims": {"n": {"from": 0, "to": 90}}})"))
                              .compute;
  const SizeValues sizes = {{sizes_of(compute).at(0).name, 67}};
  const TensorValues arguments = test_arguments(at_sizes(compute, sizes));
  const Program program = lowered_as(compute, device.target(), "winograd4");
  CHECK(*run_on_values(device, planner, compute, program, arguments, sizes).bytes() ==
        *run_on_values(device, planner, compute, without_repair(program), arguments, sizes).bytes());
}

TEST_CASE("the guard holds where the energies join the fused blocks, and where a window is all padding") {
  CpuDevice device(detect_host());
  Target tiny_caches = device.target();
  tiny_caches.l2_bytes = 1024;
  const Compute wide_padding = make_task(Json::parse(R"({"op": "conv", "in_channels": 24, "out_channels": 11,
      "size": [17, 20], "kernel": 3, "pad": 3})"))
                                   .compute;
  for (const Compute& compute : {layer(), wide_padding}) {
    const auto space = make_schedule_space(compute, tiny_caches, CacheMode::kWarm);
    Planner planner(tiny_caches);
    Random random(1);
    for (int found = 0; found < 3;) {
      const Point point = *space->draw(random);
      const Config config = space->config_of(point);
      if (!config.at("algorithm").as_string().starts_with("winograd") || config.at("fused_block") == Json(0))
        continue;
      ++found;
      const Program program = space->lower(point);
      CHECK(std::ranges::count(program.kernels, false, &Kernel::setup) ==
            (compute.tensors.back().shape[1] == kHeight ? 2 : 3));
      const TensorValues arguments = arguments_of(compute, {"", outlier});
      CHECK(spoiled_outputs(compute, arguments,
                            run_on_values(device, planner, compute, program, arguments)) == 0);
    }
  }
}

TEST_CASE("a trial's stress call passes Winograd with its guard, and fails it without") {
  CpuDevice device(detect_host());
  for (const char* more : {R"(, "layout": "NCHW", "batch": 2, "epilogue": ["bias", "add", "relu"])",
                           R"(, "dtype": "float16", "epilogue": ["bias"])"}) {
    const Compute compute = layer(more);
    const TensorId output = compute.stages.back().output;
    const Tolerance tolerance = expected_outputs(compute, std::nullopt, 1, [] {}).at(output).tolerance;
    const CheckedData stress = stress_case(compute, tolerance, 1, [] {}).value();
    const auto passes = [&](const Program& program) {
      TrialRequest request{Planner(device.target()).plan(compute, program).plan, {.most_samples = 0}};
      const auto uploaded = [&](const Elements& values) {
        const std::string& bytes = *values.bytes();
        if (!device.held_keys().contains(hash_bytes(bytes)))
          device.upload(hash_bytes(bytes), std::ssize(bytes), 0, bytes);
        request.plan.buffers.push_back({.bytes = std::ssize(bytes),
                                        .contents = Contents::kUploaded,
                                        .key = hash_bytes(bytes),
                                        .dtype = values.dtype()});
        return static_cast<int32_t>(request.plan.buffers.size() - 1);
      };
      const auto& [image, flawed] = *stress.inputs.begin();
      const int32_t expected = uploaded(stress.outputs.at(output).values);
      request.stress = {{.substitutes = {{image, uploaded(flawed)}},
                         .checks = {{output, expected, tolerance.absolute, tolerance.relative, {}, true}}}};
      PhaseClock clock;
      const bool is_done = std::holds_alternative<Done>(run_trial(device, request, clock));
      device.rest();
      return is_done;
    };
    const Program program = lowered_as(compute, device.target(), "winograd4");
    CHECK(passes(program));
    CHECK_FALSE(passes(without_repair(program)));
  }
}

}  // namespace
}  // namespace autotune
