// GPU kernels whose sizes vary, on PoCL, on Oclgrind and on the stand-in.
#include <doctest/doctest.h>

#include "common/ranged_properties.h"
#include "common/rounds.h"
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

  check_ranged_kernels(*device, {device->target(), imitating("h100", device->target())}, 6, 8, 1e6);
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

TEST_CASE("ranged tensor-core kernels agree with the naive loops at each size") {
  for (int number = 0; number < cases(3); ++number) {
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
