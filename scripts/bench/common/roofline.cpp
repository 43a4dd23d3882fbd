#include "common/roofline.h"

#include <algorithm>
#include <cmath>

#include "compile/planner.h"
#include "worker/device.h"

namespace autotune::bench {
namespace {

constexpr int kColdRounds = 50;
// About a second, since new threads may share a core for their first milliseconds.
constexpr int kRounds = 20000;
constexpr int kChains = 12;  // enough to hide a multiply-add's latency, and few enough for any register file
constexpr int64_t kSteps = 20000;

// Each thread runs kChains vector sums over kSteps steps. With `streams`, each term is read from memory.
Seconds fastest_time(const Target& target, bool streams) {
  const int lanes = target.float_lanes();
  const int64_t per_step = int64_t{kChains} * lanes;
  Compute tensors;
  const TensorId source = tensors.add({"source", {target.threads * kSteps * per_step}, Role::kConstant});
  const TensorId sums = tensors.add({"sums", {target.threads * per_step}, Role::kOutput});
  const Expr item = variable(kWorkItem, {0, target.threads - 1});
  const Axis step{"step", kSteps};
  Block body;
  Block round;
  Block stores;
  for (int chain = 0; chain < kChains; ++chain) {
    const Expr sum = value_variable("sum" + std::to_string(chain), DType::kFloat32, lanes);
    const Expr place = chain * lanes + lane(lanes);
    const auto read = [&](const Expr& row) {
      return load(source, {row * per_step + place}, Expr::boolean(true), 0.0);
    };
    body.emplace_back(Assign{sum, read(0)});
    round.emplace_back(Assign{sum, streams ? sum + read(item * kSteps + step.index()) : sum * 0.5 + 1.0});
    stores.emplace_back(Store{sums, item * per_step + place, sum});
  }
  body.emplace_back(Loop{step.name, 0, kSteps, std::move(round)});
  append(body, std::move(stores));

  const std::unique_ptr<Device> device = open_device({}, target.threads);
  device->load(
      Planner(target).plan(tensors, {tensors.tensors, {{"roofline", target.threads, std::move(body)}}}).plan);
  Seconds fastest = INFINITY;
  for (int i = 0; i < (streams ? kColdRounds : kRounds); ++i) {
    if (streams) device->make_constants_cold();
    fastest = std::min(fastest, device->time_calls(1));
  }
  return fastest;
}

}  // namespace

Seconds Roofline::least_time(const Task& task, CacheMode cache) const {
  const double cold =
      cache == CacheMode::kCold ? constant_bytes({.tasks = {task}}) / static_cast<double>(task.count) : 0;
  return std::max(task.flops / flops, cold / cold_bytes);
}

Roofline measure_roofline(const Target& target) {
  const auto terms = static_cast<double>(target.threads * kSteps * kChains * target.float_lanes());
  return {2 * terms / fastest_time(target, false), sizeof(float) * terms / fastest_time(target, true)};
}

}  // namespace autotune::bench
