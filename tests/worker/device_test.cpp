#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "plans.h"
#include "worker/compare.h"
#include "worker/cpu_device.h"
#include "worker/trial.h"

namespace autotune {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

std::optional<std::string> check_once(CpuDevice& device, const Plan& plan) {
  device.load(plan);
  device.poison();
  device.make_constants_cold();
  device.time_calls(1);
  return device.find_mistake();
}

// x -> first -> second -> y, the first two steps as setup.
Plan packing_plan() {
  Plan plan = copy_plan(copy_kernel, 100);
  for (const int32_t derived : {2, 3}) {
    plan.buffers.push_back({.name = "packed",
                            .bytes = 400,
                            .contents = Contents::kDerived,
                            .key = scramble(derived),
                            .constant = true});
    Launch& launch = plan.setup.emplace_back(plan.call[0]);
    launch.arguments = {derived == 2 ? kInput : 2, derived};
    launch.written = {derived};
  }
  plan.call[0].arguments[0] = 3;
  return plan;
}

TEST_CASE("one wrong element is found wherever it is, and whatever it is") {
  std::vector<float> expected(777);
  fill_seeded(expected, {});
  const Check check{.absolute = 1e-4F, .relative = 1e-4F};
  CHECK_FALSE(first_wrong_element(expected, expected, check));
  for (size_t position = 0; position < expected.size(); ++position) {
    for (const float error : {3e-4F, -3e-4F, kNan, kInfinity}) {
      std::vector<float> found = expected;
      found[position] += error;
      REQUIRE(first_wrong_element(found, expected, check).value().position == position);
    }
  }
}

TEST_CASE("what is not finite is right only where the reference has the same") {
  const auto is_right = [](float found, float expected) {
    return !first_wrong_element(std::vector(512, found), std::vector(512, expected),
                                {.absolute = 1, .relative = 1});
  };
  CHECK(is_right(kInfinity, kInfinity));
  CHECK(is_right(kNan, kNan));
  CHECK_FALSE(is_right(1, kInfinity));
  CHECK_FALSE(is_right(-kInfinity, kInfinity));
  CHECK_FALSE(is_right(1, kNan));
  CHECK_FALSE(is_right(std::bit_cast<float>(~0U), kNan));
}

TEST_CASE("the device names the first wrong element of a large output") {
  constexpr int64_t kColumns = 1009;
  constexpr int64_t kElements = 601 * kColumns;
  Plan plan = copy_plan(copy_kernel, kElements);
  plan.checks[0].shape = {601, kColumns};
  CpuDevice device(detect_host());
  REQUIRE_FALSE(check_once(device, plan));
  Random random(1);
  // From the back, so that each new mistake is the first.
  for (int64_t position = kElements - 1; position >= 0; position -= random.between(1, 20000)) {
    const_cast<float&>(device.values(kOutput)[position]) += 1e-3F;
    const std::string place = fmt::format("y[{}, {}] is ", position / kColumns, position % kColumns);
    REQUIRE(device.find_mistake().value_or("").starts_with(place));
  }
}

TEST_CASE("derived buffers are made once, and need no code while they are held") {
  Plan plan = packing_plan();
  CpuDevice device(detect_host());
  CHECK_FALSE(check_once(device, plan));
  for (Launch& launch : plan.setup) launch.image.clear();
  CHECK(has_needed_code(plan, device.held_keys()));
  CHECK_FALSE(check_once(device, plan));
  CHECK_FALSE(has_needed_code(plan, {}));
}

TEST_CASE("only the setup launches on the way to what is lacking run") {
  const Plan plan = packing_plan();
  CHECK(preparation_for(plan, {}).runs_setup == std::vector{true, true});
  CHECK(preparation_for(plan, {plan.buffers[2].key}).runs_setup == std::vector{false, true});
  CHECK(preparation_for(plan, {plan.buffers[3].key}).runs_setup == std::vector{false, false});
}

TEST_CASE("an upload is held once all its pieces have come") {
  CpuDevice device(detect_host());
  device.upload(7, 8, 0, "abcd");
  CHECK(device.held_keys().empty());
  CHECK_THROWS_AS(device.upload(7, 8, 6, "efgh"), InputError);
  device.upload(7, 8, 4, "efgh");
  device.load({.buffers = {{.bytes = 8, .contents = Contents::kUploaded, .key = 7}}});
  CHECK(std::string_view(reinterpret_cast<const char*>(device.values(0).data()), 8) == "abcdefgh");
}

TEST_CASE("the store keeps within its capacity, and drops the least recently used first") {
  constexpr int64_t kUnit = 64 << 10;
  BufferStore store(4 * kUnit);
  for (BufferKey key = 0; key < 20; ++key) {
    store.release_all();
    store.find(0);
    GuardedBuffer& buffer = store.take(kUnit - 4 * static_cast<int64_t>(key));
    CHECK(reinterpret_cast<uintptr_t>(buffer.data()) % 64 == 0);
    CHECK(buffer.canary_intact());
    store.keep(buffer, key);
    CHECK(store.mapped_bytes() <= 4 * kUnit);
  }
  CHECK(store.keys() == BufferKeys{0, 17, 18, 19});
  store.take(8 * kUnit);
  CHECK(store.keys() == BufferKeys{0, 19});  // which are in use
}

TEST_CASE("a warm sample outlasts the wake-up of a driver, also of one that runs on the CPU") {
  CHECK(shortest_sample({.kind = TargetKind::kCpu}, CacheMode::kWarm) == 100e-6);
  CHECK(shortest_sample({.kind = TargetKind::kCuda}, CacheMode::kWarm) == 1e-3);
  CHECK(shortest_sample({.kind = TargetKind::kOpenCl, .gpu = {.warp = 1}}, CacheMode::kWarm) == 1e-3);
  CHECK(shortest_sample({.kind = TargetKind::kCuda}, CacheMode::kCold) == 100e-6);
}

TEST_CASE("a clear loser is dropped early, and a contender is not") {
  const Sampling sampling{.best = 1e-3};
  CHECK(has_enough_samples({0.02}, 0.02, sampling));
  CHECK(has_enough_samples({2e-3, 2.1e-3}, 4e-3, sampling));
  CHECK_FALSE(has_enough_samples({5e-3}, 5e-3, sampling));
  CHECK_FALSE(has_enough_samples({5e-3, 1e-3}, 6e-3, sampling));
  CHECK_FALSE(has_enough_samples(std::vector(5, 1.1e-3), 6e-3, sampling));
  CHECK(has_enough_samples(std::vector(5, 1.1e-3), 0.011, sampling));
  CHECK(has_enough_samples(std::vector(8, 1e-5), 1e-3, sampling));
  CHECK(has_enough_samples({3}, 3, {}));
}

}  // namespace
}  // namespace autotune
