// Products of bytes and of weights in blocks on GPUs: dp4a and mma on the stand-in, and plain words on
// OpenCL.
#include <doctest/doctest.h>

#include "common/block_properties.h"
#include "common/integer_properties.h"
#include "common/rounds.h"
#include "gpu/opencl_devices.h"
#include "gpu/running.h"
#include "gpu/tensor_tasks.h"
#include "target/presets.h"

namespace autotune {
namespace {

// Every other one has sizes that vary.
void check_integer_tasks(Device& device, const Target& target, uint64_t seed, int tasks, double most_flops) {
  for (int number = 0; number < cases(tasks); ++number) {
    Random random(hash_combine(seed, number));
    Json spelling;
    do {
      spelling =
          number % 2 == 0 ? random_integer_task(random) : random_ranged_task(random, random_integer_task);
    } while (make_task(spelling).flops > most_flops);
    integer_properties::check(device, target, spelling, random);
  }
}

TEST_CASE("on the stand-in, random integer tasks and weights in blocks give the naive loops' bits") {
  const std::unique_ptr<Device> device = stand_in_card(80);
  if (!device) return;
  check_integer_tasks(*device, device->target(), 1, 1, 1e7);
  for (int seed = 0; seed < cases(1); ++seed) block_properties::check(*device, device->target(), seed);
}

TEST_CASE("on the stand-in, dp4a and mma are exact for bytes of either sign, over many tiles") {
  const std::unique_ptr<Device> device = stand_in_card(80);
  if (!device) return;
  for (int number = 0; number < cases(1); ++number) {
    Random random(number);
    Json spelling = large_product(random);
    spelling.set("dtype", number % 2 == 0 ? "uint8" : "int8")
        .set("weight_dtype", number % 4 < 2 ? "int8" : "uint8");
    spelling.set("zero_point", random.chance(0.5)).set("epilogue", random_tasks::integer_epilogue(random));
    integer_properties::check(*device, device->target(), spelling, random);
  }
}

TEST_CASE("on Oclgrind, integer tasks are exact, with no race or bad access") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  check_integer_tasks(*device, imitating("mali-t860", device->target()), 2, 4, 5e3);
  CHECK(oclgrind().findings() == std::string());
}

TEST_CASE("on Oclgrind, an integer convolution may meet only padding, in all calls or in some") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  const Json conv =
      make_task(
          Json::parse(
              R"({"op": "conv", "dtype": "uint8", "in_channels": 4, "out_channels": 2, "size": [1, 1], "kernel": 1, "pad": 1,
          "stride": 3, "zero_point": true, "epilogue": ["bias"]})"))
          .definition;
  Random random(1);
  integer_properties::check(*device, device->target(), conv, random);
  Json ranged = conv;
  ranged.set("dims", Json::parse(R"({"rows": {"from": 0, "to": 1}})"));
  ranged.set("size", Json::parse(R"(["rows", 1])")).set("stride", Json::parse("[1, 1]"));
  integer_properties::check(*device, device->target(), ranged, random);
  CHECK(oclgrind().findings() == std::string());
}

constexpr const char* kQuantizedLayer =
    R"({"op": "conv", "dtype": "uint8", "in_channels": 64, "out_channels": 64, "size": 28, "kernel": 3, "pad": 1,
        "layout": "NHWC", "epilogue": ["bias", "requantize"]})";

TEST_CASE("a product of bytes has the algorithms that its GPU has, and the best is the default") {
  const Task task = make_task(Json::parse(kQuantizedLayer));
  for (const auto& [preset, algorithms] : {std::pair("a100", R"(["dp4a", "mma"])"),
                                           {"t4", R"(["dp4a"])"},
                                           {"gtx1050ti", R"(["dp4a"])"},
                                           {"mali-t860", R"(["words"])"}}) {
    const Target target = *preset_named(preset);
    INFO(target.model);
    const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
    const std::vector<Json>& values = std::ranges::find(space->knobs(), "algorithm", &Knob::name)->values;
    CHECK(Json(values) == Json::parse(algorithms));
    CHECK(space->config_of(space->default_point()).at("algorithm") == values.back());
    Random random(1);
    for (int draw = 0; draw < 100; ++draw) {
      const Point member = *space->draw(random);
      const Config config = space->config_of(member);
      REQUIRE(space->normalize(member) == member);
      REQUIRE((config.at("algorithm") == Json("mma")) == (config.at("schedule") == Json("tensor")));
    }
  }
}

}  // namespace
}  // namespace autotune
