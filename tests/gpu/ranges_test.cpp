// GPU kernels whose sizes vary, on PoCL, on Oclgrind and on the stand-in.
#include <doctest/doctest.h>

#include "common/ranged_properties.h"
#include "common/rounds.h"
#include "diagnose/inspection.h"
#include "gpu/guard_pages.h"
#include "gpu/opencl_devices.h"
#include "gpu/running.h"
#include "gpu/tensor_tasks.h"

namespace autotune {
namespace {

using ranged_properties::RangedCase;

// Every other one is a contraction, as those have the most knobs.
Json ranged_spelling(int number, double most_flops, Random& random) {
  return random_ranged_task(random, [&](Random& from) {
    for (;;) {
      Json fixed = number % 2 == 0 ? random_tasks::completed(from, random_tasks::contraction(from))
                                   : random_task(from);
      if (make_task(fixed).flops <= most_flops) return fixed;
    }
  });
}

void check_ranged_kernels(Device& device, const std::vector<Target>& targets, uint64_t seed, int tasks,
                          double most_flops, const std::function<std::string()>& findings = {}) {
  for (int number = 0; number < cases(tasks); ++number) {
    INFO("task ", number);
    Random random(hash_combine(seed, number));
    const RangedCase ranged(ranged_spelling(number, most_flops, random), random);
    const Target& target = targets[number / 2 % targets.size()];
    const auto space = make_schedule_space(ranged.task().compute, target, CacheMode::kWarm);
    ranged.check(device, target, *space, random.chance(0.2) ? space->default_point() : *space->draw(random),
                 findings);
  }
}

TEST_CASE(
    "on the machine's OpenCL device, ranged kernels agree with the naive loops at each size, behind guard "
    "pages") {
  const std::unique_ptr<Device> device = machines_opencl();
  if (!device) return;
  const GuardPages guards(*device);
  // The guards count for something only if kernels work in that very memory.
  const Task task = make_task(Json::parse(R"({"op": "softmax", "shape": [5]})"));
  const auto space = make_schedule_space(task.compute, device->target(), CacheMode::kWarm);
  run_once(*device, Planner(device->target()).plan(task.compute, space->lower(space->default_point())).plan);
  const std::string result = device->fetch({.buffer = task.compute.stages.back().output, .bytes = 20});
  CHECK(GuardPages::any_buffer_starts_with(result) == device->driver()->facts().is_pocl_on_cpu);

  check_ranged_kernels(*device, {device->target(), imitating("h100", device->target())}, 6, 6, 1e6);
}

TEST_CASE("on the machine's OpenCL device, the error of a ranged sum does not grow with its length") {
  if (const std::unique_ptr<Device> device = machines_opencl())
    ranged_properties::check_long_sums(*device, device->target(), cases(1) - 1);
}

TEST_CASE("on Oclgrind, ranged kernels have no race, bad access or uneven barrier at any size") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  check_ranged_kernels(*device,
                       {imitating("mali-t860", device->target()), imitating("h100", device->target())}, 7, 16,
                       5e3, [] { return oclgrind().findings(); });
}

TEST_CASE("on the stand-in driver, ranged CUDA kernels agree with the naive loops at each size") {
  if (const std::unique_ptr<Device> device = stand_in_card(75))
    check_ranged_kernels(*device, {device->target()}, 8, 4, 1e6);
}

TEST_CASE("on OpenCL and CUDA, ranged indices are multiplied and divided as integers are") {
  for (const std::unique_ptr<Device>& device : {machines_opencl(), stand_in_card(75)}) {
    if (device) ranged_properties::check_index_arithmetic(*device, device->target());
  }
}

// A call may leave a reduction empty, or some of its parts, or end it before the pipeline is full.
void check_open_depth(Device& device, const Target& target, const char* depth, const char* dtype,
                      std::initializer_list<const char*> configs,
                      const std::function<std::string()>& findings = {}) {
  Json matmul =
      make_task(Json::parse(
                    R"({"op": "matmul", "m": 9, "n": 8, "k": 8, "constant_b": false, "epilogue": ["bias"]})"))
          .definition;
  matmul.set("dims", Json::parse(R"({"rows": {"from": 0, "to": 9}, "depth": {"from": 0, "to": 37}})"));
  Random random(1);
  const RangedCase ranged(matmul.set("m", "rows").set("k", depth).set("dtype", dtype), random);
  const auto space = make_schedule_space(ranged.task().compute, target, CacheMode::kWarm);
  for (const char* knobs : configs) {
    const Config config = inspect(ranged.task(), target, {.config = Json::parse(knobs)}).chosen.config;
    const Json wanted = Json::parse(knobs);
    for (const auto& [knob, value] : wanted.as_object()) CHECK(config.at(knob) == value);
    ranged.check(device, target, *space, *space->point_of(config), findings);
  }
}

TEST_CASE("on Oclgrind, each way to stage or share a ranged reduction is right at every length") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  check_open_depth(*device, imitating("h100", device->target()), "depth", "float32",
                   {R"({"schedule": "tiled", "staging": 0, "depth": 4, "unroll": 4, "split": 2})",
                    R"({"schedule": "tiled", "staging": 1, "depth": 4, "split": 4})",
                    R"({"schedule": "tiled", "staging": 2, "depth": 4, "split": 1})",
                    R"({"schedule": "tiled", "staging": 2, "depth": 4, "split": 2})",
                    R"({"schedule": "direct", "team": 2, "unroll": 4, "split": 2})"},
                   [] { return oclgrind().findings(); });
}

TEST_CASE("a pipeline of asynchronous copies is right at every length of a ranged reduction") {
  const std::unique_ptr<Device> device = stand_in_card(80);
  if (!device) return;
  check_open_depth(
      *device, device->target(), "8*depth", "float16",
      {R"({"schedule": "tensor", "stage_depth": 32, "stages": 3, "unroll_stages": 1, "split": 2})",
       R"({"schedule": "tensor", "stage_depth": 128, "stages": 4, "split": 1})"});
}

TEST_CASE("the default of a product whose rows are ranged serves its largest call too") {
  const Task task =
      make_task(Json::parse(R"({"op": "matmul", "m": {"from": 1, "to": 512}, "n": 384, "k": 384})"));
  const auto space = make_schedule_space(task.compute, *preset_named("a100"), CacheMode::kWarm);
  CHECK(std::ranges::find(space->knobs(), "schedule", &Knob::name)->values ==
        std::vector<Json>{"tiled", "direct"});
  CHECK(space->config_of(space->default_point()).at("schedule") == Json("tiled"));
}

TEST_CASE("ranged tensor-core kernels agree with the naive loops at each size") {
  for (int number = 0; number < cases(2); ++number) {
    INFO("task ", number);
    Random random(hash_combine(9, number));
    const Precision& precision = kPrecisions[number % 5];
    const std::unique_ptr<Device> device = stand_in_card(number % 2 == 0 ? 80 : precision.architecture);
    if (!device) return;
    const Target& target = device->target();
    const RangedCase ranged(random_ranged_task(random,
                                               [&](Random& from) {
                                                 for (;;) {
                                                   if (const Task task = tensor_task(precision, target, from);
                                                       task.flops <= 2e6)
                                                     return task.definition;
                                                 }
                                               }),
                            random);
    const auto space = make_schedule_space(ranged.task().compute, target, CacheMode::kWarm);
    REQUIRE(offers_tensor_cores(*space));
    ranged.check(*device, target, *space, tensor_member(*space, random));
  }
}

}  // namespace
}  // namespace autotune
