// GPU kernels with no GPU: OpenCL on PoCL and on Oclgrind, CUDA on the stand-in driver, and the presets'
// limits.
#include <doctest/doctest.h>

#include <cstdlib>

#include "common/random_tasks.h"
#include "common/rounds.h"
#include "common/schedule_properties.h"
#include "common/value_properties.h"
#include "compile/planner.h"
#include "diagnose/inspection.h"
#include "gpu/opencl_devices.h"
#include "gpu/running.h"
#include "target/presets.h"
#include "task/operators.h"
#include "worker/device.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

struct Sweep {
  int tasks = 0;
  int configs_each = 1;
  double most_flops = 0;
  bool every_operator = false;  // the first tasks are one of each
  uint64_t seed = 0;
};

// Every other one is a contraction, as those have the most knobs.
Task task_of(const Sweep& sweep, size_t number, Random& random) {
  const bool in_turn = sweep.every_operator && number < operators().size() && operators()[number].has_tensors;
  for (;;) {
    const Json spelling = !in_turn && number % 2 == 0
                              ? random_tasks::completed(random, random_tasks::contraction(random))
                              : random_task(random);
    if (in_turn && spelling.at("op").as_string() != operators()[number].name) continue;
    if (Task task = make_task(spelling); task.flops <= sweep.most_flops) return task;
  }
}

// Returns the configs that it ran.
std::vector<Config> check_random_kernels(Device& device, const Target& target, const Sweep& sweep,
                                         const std::function<std::string()>& findings = {}) {
  std::vector<Config> configs;
  for (int number = 0; number < cases(sweep.tasks); ++number) {
    Random random(hash_combine(sweep.seed, number));
    const Task task = task_of(sweep, number, random);
    const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
    for (int draw = 0; draw < sweep.configs_each; ++draw) {
      const Point member = *space->draw(random);
      configs.push_back(space->config_of(member));
      INFO(task.definition.dump(), " with ", configs.back().dump());
      CHECK(wrong_elements(device, target, task, space->lower(member)) == 0);
      if (findings) REQUIRE(findings() == std::string());
    }
  }
  return configs;
}

bool any_has(const std::vector<Config>& configs, const char* knob, int64_t least) {
  return std::ranges::any_of(configs,
                             [&](const Config& config) { return config.at(knob).as_int() >= least; });
}

// Counts `left` down at each barrier, and removes the one at which it reaches zero.
void remove_barrier(Block& block, int& left) {
  for (Statement& statement : block) {
    if (auto* loop = std::get_if<Loop>(&statement)) remove_barrier(loop->body, left);
  }
  std::erase_if(block, [&](const Statement& s) { return std::holds_alternative<Barrier>(s) && --left == 0; });
}

TEST_CASE("on Oclgrind, a Mali's kernels of every operator have no race, bad access or refused launch") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  REQUIRE(device->target().gpu.max_threads == 256);
  REQUIRE(device->target().gpu.shared_bytes == 32 << 10);
  const std::vector<Config> configs = check_random_kernels(
      *device, imitating("mali-t860", device->target()),
      {.tasks = 100, .configs_each = 2, .most_flops = 2e4, .every_operator = true, .seed = 1},
      [] { return oclgrind().findings(); });
  for (const char* knob : {"staging", "team", "split"}) CHECK(any_has(configs, knob, 2));
}

TEST_CASE("on Oclgrind, so have an H100's, with their warp tiles and double buffers") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  const std::vector<Config> configs = check_random_kernels(
      *device, imitating("h100", device->target()),
      {.tasks = 12, .configs_each = 3, .most_flops = 6e4, .seed = 5}, [] { return oclgrind().findings(); });
  for (const char* knob : {"staging", "warp_across"}) CHECK(any_has(configs, knob, 2));
}

TEST_CASE("on Oclgrind, the removal of any one barrier is a race") {
  Device* device = oclgrind().device.get();
  if (device == nullptr) return;
  const Target target = imitating("mali-t860", device->target());
  const char* matmul = R"({"op": "matmul", "m": 4, "n": 4, "k": 6})";
  const char* sum = R"({"op": "reduce", "kind": "sum", "shape": [2, 16], "axes": [1]})";
  for (const auto& [spelling, knobs] :
       {std::pair(matmul, R"({"schedule": "tiled", "staging": 1, "depth": 2})"),
        {matmul, R"({"schedule": "tiled", "staging": 2, "depth": 2})"},
        {sum, R"({"threads_across": 8, "team": 4})"}}) {
    const Task task = make_task(Json::parse(spelling));
    const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
    const Json wanted = Json::parse(knobs).set("split", 1).set("rows", 1).set("columns", 1);
    const Program sound =
        space->lower(*space->point_of(inspect(task, target, {.config = wanted}).chosen.config));
    INFO(wanted.dump());
    CHECK(wrong_elements(*device, target, task, sound) == 0);
    CHECK(oclgrind().findings() == std::string());
    for (const int barrier : {1, 2}) {
      Program racy = sound;
      int left = barrier;
      remove_barrier(racy.kernels.back().body, left);
      REQUIRE(left <= 0);
      wrong_elements(*device, target, task, racy);
      CHECK(oclgrind().findings().find("data race") != std::string::npos);
    }
  }
}

TEST_CASE("on the machine's OpenCL device, random kernels agree with the naive loops") {
  const std::unique_ptr<Device> device = machines_opencl();
  if (device) check_random_kernels(*device, device->target(), {.tasks = 8, .most_flops = 1e7, .seed = 3});
}

TEST_CASE("on the machine's OpenCL device, schedules keep every type and every value") {
  const std::unique_ptr<Device> device = machines_opencl();
  if (!device) return;
  const Target target = imitating("h100", device->target());
  schedule_properties::check_every_type(*device, target, cases(26), 0);
  schedule_properties::check_long_sums(*device, device->target(), cases(1));
  schedule_properties::check_product_keeps_its_order(*device, target);
  schedule_properties::check_missing_taps_read_nothing(*device, target, cases(1));
}

void check_values(Device& device) {
  Planner planner(device.target());
  const auto back_end = [&](const value_properties::TwoOperands& formula, const Elements& a,
                            const Elements& b) {
    const Compute compute = value_properties::map_of(formula, a, b);
    const auto space = make_schedule_space(compute, device.target(), CacheMode::kWarm);
    return run_on_values(device, planner, compute, space->lower(space->default_point()), {a, b, {}});
  };
  value_properties::check_functions(back_end);
  value_properties::check_remainders(back_end);
  value_properties::check_rounding_to_float16(back_end);
  value_properties::check_powers(back_end, {});
  value_properties::check_random_formulas(back_end, cases(20));
}

TEST_CASE("on the machine's OpenCL device, functions are accurate and formulas exact") {
  if (const std::unique_ptr<Device> device = machines_opencl()) check_values(*device);
}

TEST_CASE("a GPU is not offered Winograd, as it has no guard") {
  const Task task = make_task(Json::parse(
      R"({"op": "conv", "in_channels": 64, "out_channels": 64, "size": [56, 56], "kernel": 3, "pad": 1})"));
  const auto space = make_schedule_space(task.compute, *preset_named("h100"), CacheMode::kWarm);
  CHECK(std::ranges::find(space->knobs(), "algorithm", &Knob::name)->values == std::vector<Json>{"direct"});
}

TEST_CASE("on the stand-in driver, random CUDA kernels agree with the naive loops") {
  const std::unique_ptr<Device> device = stand_in_card(75);
  if (!device) return;
  check_random_kernels(*device, device->target(),
                       {.tasks = 30, .most_flops = 1e7, .every_operator = true, .seed = 4});
  check_values(*device);
}

TEST_CASE("on every preset, members of the reported shapes' spaces stand for themselves and fit the limits") {
  const Workload workload = read_workload(AUTOTUNE_SOURCE_DIR "/examples/reported.json");
  // Lowering takes twenty times as long under the sanitizers.
  const int samples = cases(std::getenv("AUTOTUNE_SANITIZED") != nullptr ? 50 : 1000);
  for (const char* preset : {"gtx1050ti", "v100", "h100", "mali-t860"}) {
    const Target target = *preset_named(preset);
    for (const Task& task : workload.tasks) {
      INFO(task.name, " on ", target.model);
      const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
      Random random(1);
      for (int draw = 0; draw < 1000; ++draw) {
        const Point member = *space->draw(random);
        REQUIRE(space->normalize(member) == member);
      }
      const Inspection inspection = inspect(task, target, {.samples = samples});
      if (inspection.has_problems()) FAIL(to_string(inspection));
    }
  }
}

TEST_CASE("each limit that a kernel breaks is named") {
  const GpuLimits mali = preset_named("mali-t860")->gpu;
  CHECK(
      broken_limits({.blocks = 9, .threads = 256, .shared_bytes = 32768, .accumulators = 64}, mali).empty());
  CHECK(broken_limits({.blocks = 9, .threads = 512}, mali) ==
        std::vector<std::string>{"512 threads a block, where the limit is 256"});
  const KernelFacts huge{
      .blocks = int64_t{1} << 31, .threads = 257, .shared_bytes = 32769, .accumulators = 129};
  CHECK(broken_limits(huge, mali).size() == 5);
}

}  // namespace
}  // namespace autotune
