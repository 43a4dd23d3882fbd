#include "schedule/gpu/launch.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr Seconds kLaunchSeconds = 2.5e-6;
constexpr Seconds kMemoryLatency = 300e-9;
constexpr Seconds kSerialBlockSeconds = 30e-9;
constexpr double kCacheSpeedup = 2;  // of the last level over memory
// A unit needs this many warps to issue at its full rate.
constexpr double kWarpsToFill = 8;
// A warp's registers are allotted eight a thread at a time.
constexpr int64_t kRegisterGranule = 8;

int64_t registers_of_block(const LaunchNeeds& launch, const GpuLimits& gpu) {
  return round_up(launch.registers, kRegisterGranule) * round_up(launch.threads, gpu.warp);
}

}  // namespace

bool LaunchNeeds::registers_fit(const GpuLimits& gpu) const {
  return registers <= gpu.max_registers &&
         (gpu.is_serial() || registers_of_block(*this, gpu) <= gpu.registers_per_unit);
}

int64_t LaunchNeeds::resident_blocks(const GpuLimits& gpu) const {
  const int64_t limit =
      std::min({int64_t{gpu.blocks_per_unit}, gpu.threads_per_unit / round_up(threads, gpu.warp),
                gpu.registers_per_unit / registers_of_block(*this, gpu),
                gpu.shared_per_unit / std::max<int64_t>(shared_bytes, 1)});
  return std::max<int64_t>(limit, 1);
}

int64_t most_points(const std::vector<Axis>& axes) {
  int64_t points = 1;
  for (const Axis& axis : axes) points *= std::max<int64_t>(axis.extent.most(), 1);
  return points;
}

int64_t fewest_points(const std::vector<Axis>& axes) {
  int64_t points = 1;
  for (const Axis& axis : axes) points *= std::max<int64_t>(axis.extent.least(), 1);
  return points;
}

double distinct_bytes(const Nest& nest) {
  double bytes = nest.result.bytes();
  for (const Access& operand : nest.operands) bytes += operand.bytes();
  return bytes;
}

Seconds overlapped_launch(Seconds busy, Seconds moving) {
  return kLaunchSeconds + std::max(busy, moving) + 0.2 * std::min(busy, moving);
}

Seconds launch_seconds(const Nest& nest, const LaunchNeeds& launch, int64_t all_blocks,
                       const ThreadWork& work, double traffic, const GpuLimits& gpu) {
  const int64_t blocks = ceil_div(all_blocks, gpu.units);  // on the busiest unit
  // A serial device's instruction is a whole vector; any other's is one lane.
  const double rate = gpu.flops / 2 / gpu.units / (gpu.is_serial() ? gpu.vector_lanes : 1);
  const auto threads = static_cast<double>(round_up(launch.threads, gpu.warp));
  Seconds busy = static_cast<double>(blocks) * threads * work.instructions / rate;
  if (gpu.is_serial()) {
    busy += static_cast<double>(blocks) * kSerialBlockSeconds;
  } else {
    const auto resident = static_cast<double>(std::min(launch.resident_blocks(gpu), blocks));
    // A block that is alone on its unit leaves it idle at every barrier.
    const double fill = std::min(resident * threads / gpu.warp / kWarpsToFill, resident > 1 ? 1.0 : 0.75);
    // Resident blocks hide one another's waits.
    busy = busy / (0.25 + 0.75 * fill) +
           static_cast<double>(blocks) / resident * work.waits * kMemoryLatency / std::sqrt(resident);
  }
  const double used_units = std::min(static_cast<double>(all_blocks) / gpu.units, 1.0);
  return overlapped_launch(
      busy, std::max(distinct_bytes(nest), traffic / kCacheSpeedup / used_units) / gpu.bandwidth);
}

Seconds split_seconds(const Nest& nest, int64_t parts, const GpuLimits& gpu) {
  if (parts == 1) return 0;
  return kLaunchSeconds +
         2 * static_cast<double>(parts * most_points(nest.spatial) * 4) / kCacheSpeedup / gpu.bandwidth;
}

int64_t fit_split(const Nest& nest, int64_t wanted, int64_t steps, const GpuLimits& gpu) {
  // With this many results for each unit the device is full anyway.
  constexpr int64_t kResultsPerUnit = 1 << 15;
  const auto is_useful = [&](int64_t parts) {
    return (parts - 1) * ceil_div(steps, parts) < steps &&
           parts * most_points(nest.spatial) <= kResultsPerUnit * gpu.units;
  };
  if (nest.keeps_order()) return 1;
  while (wanted > 1 && !is_useful(wanted)) wanted /= 2;
  return wanted;
}

TensorId add_buffer(Program& program, std::string name, const Dim& elements, Role role, DType dtype) {
  program.buffers.push_back({std::move(name), {elements}, role, dtype});
  return static_cast<TensorId>(program.buffers.size() - 1);
}

Expr named_in(Block& block, const std::string& name, const Expr& value) {
  if (value->op != Op::kConstant) block.emplace_back(Let{name, value});
  return variable(name, value->range);
}

Expr named_in(Block& block, const Axis& axis, const Expr& value) {
  if (axis.extent.most() > 1) block.emplace_back(Let{axis.name, value});
  return axis.index();
}

ResultWriter::ResultWriter(const Nest& nest, int64_t parts, Program& program) : nest_(nest), parts_(parts) {
  if (parts == 1) return;
  partials_ = add_buffer(program, nest.name + "_parts", parts * volume(nest.spatial),
                         nest.result.is_constant() ? Role::kDerived : Role::kTemporary, nest.dtype());
}

Expr ResultWriter::partial(const Expr& part) const {
  return buffer_element(partials_,
                        part * volume(nest_.spatial) + linearize(indices_of(nest_.spatial), nest_.spatial),
                        nest_.dtype());
}

Store ResultWriter::store(const Bindings& point, const Expr& part, const Expr& total,
                          const Expr& when) const {
  // The tail's loads are as far out of range as the store, and get its guard.
  const Expr tail = rewrite(substitute(parts_ == 1 ? nest_.tail : reduced(), point), Op::kLoad,
                            [&](const Expr& old) { return guarded(old, when); });
  const Expr whole = parts_ == 1 ? nest_.destination : partial(part);
  return {whole->tensor(), substitute(whole->offset(), point), apply_tail(tail, total),
          all_of({substitute(whole->guard(), point), when})};
}

std::optional<FlatStage> ResultWriter::summing_stage() const {
  if (parts_ == 1) return std::nullopt;
  FlatStage stage = nest_;
  stage.name += "_sum";
  stage.reduce = {{"$part", parts_}};
  stage.body = partial(stage.reduce[0].index());
  return stage;
}

}  // namespace autotune
