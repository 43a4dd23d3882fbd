// Kernels whose values are 8 or 16 bits wide: quantising, short and strided moves, and depthwise sums.
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "common/emulator.h"
#include "common/integer_properties.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "target/presets.h"

namespace autotune {
namespace {

using integer_properties::Runner;

// The host's instruction sets between guard pages, and then NEON under qemu.
void on_each_cpu(const std::function<void(const Runner&, const Target&)>& check) {
  CpuDevice device(detect_host());
  for (const Isa isa : runnable_isas()) {
    Planner planner(host_with(isa));
    check(std::bind_front(run_on_values, std::ref(device), std::ref(planner)), planner.target());
  }
  // Those of AVX-512 must at least compile, and their tiles be right in the host's instructions.
  const Target widest = preset_named("zen4", TargetKind::kCpu).value();
  Planner for_host(device.target());
  check(
      [&](const Compute& compute, const Program& program, const TensorValues& arguments,
          const SizeValues& sizes) {
        Planner(widest).plan(compute, program, {}, {sizes});
        return run_on_values(device, for_host, compute, program, arguments, sizes);
      },
      widest);
  const ArmEmulator* emulator = ArmEmulator::find();
  if (emulator == nullptr) {
    MESSAGE("skipped: qemu-aarch64 or aarch64-linux-gnu-gcc is not installed");
    return;
  }
  Planner planner(preset_named("neoverse-n1", TargetKind::kCpu).value());
  check(std::bind_front(&ArmEmulator::run_on_values, emulator, std::ref(planner)), planner.target());
}

// With a random config, at a few sizes if they vary.
void check_against_reference(const Runner& run, const Target& target, const Compute& compute, Random& random,
                             const std::function<Elements(const Tensor&)>& values_of) {
  const auto space = make_schedule_space(compute, target, CacheMode::kWarm);
  const Point member = random.chance(0.3) ? space->default_point() : *space->draw(random);
  const Program program = space->lower(member);
  const OpenSizes open = sizes_of(compute);
  for (int call = 0; call < (open.empty() ? 1 : 2); ++call) {
    SizeValues sizes;
    for (const OpenSize& size : open) sizes[size.name] = random.between(size.range.least, size.range.most);
    const std::string kernel = fmt::format("{} on {} with {} at {}", to_string(compute), name_of(target.isa),
                                           space->config_of(member).dump(), sizes);
    INFO(kernel);
    const CrashNote note(kernel);
    const Compute fixed = at_sizes(compute, sizes);
    TensorValues arguments;
    for (const Tensor& tensor : fixed.tensors)
      arguments.push_back(tensor.is_argument() ? values_of(tensor) : Elements());
    CHECK(bool{*run(compute, program, arguments, sizes).bytes() ==
               *evaluate_reference(fixed, arguments, 1).back().bytes()});
  }
}

Dim extent_up_to(int64_t most, Random& random) {
  return random.chance(0.3) ? Dim(OpenSize{"length", {1, most}}) : Dim(random.between(1, most));
}

// Ties, the ends of the types, and what no int32 holds.
Elements floats_to_quantize(const Tensor& tensor, Random& random) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values(tensor.elements().fixed());
  for (float& value : values) {
    value =
        random.chance(0.7)
            ? static_cast<float>(random.between(-1100, 1100)) / 4
            : random_tasks::one_of(random, {Limits::quiet_NaN(), Limits::signaling_NaN(), Limits::infinity(),
                                            3e9F, 0x1p31F, 65535.5F, 32767.5F, 16384.0F, 0.49999997F});
    if (random.chance(0.5)) value = -value;
  }
  return {DType::kFloat32,
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float))};
}

// Planes of floats become rows or pixels of integers, or are dequantised again at once.
Compute random_quantizing(DType dtype, Random& random) {
  const Axis plane{"plane", random.between(1, 5)};
  const Axis pixel{"pixel", extent_up_to(100, random)};
  Compute compute;
  const TensorId x = compute.add({"X", {plane.extent, pixel.extent}});
  const Axis zeros = random_tasks::one_of(random, {Axis{"one"}, Axis{"one"}, plane, pixel});
  const TensorId zero = compute.add({"zero", {zeros.extent}, Role::kInput, dtype});
  const Expr zero_point = cast(compute.at(zero, {zeros.index()}), DType::kInt32);
  Expr value = compute.at(x, {plane.index(), pixel.index()});
  value = quantize(random.chance(0.5) ? value : value * 2.0, zero_point, dtype);
  if (random.chance(0.2)) value = max(value, 3);
  if (random.chance(0.25)) value = cast(cast(value, DType::kInt32) - zero_point, DType::kFloat32);
  const std::vector<Axis> axes = random.chance(0.5) ? std::vector{plane, pixel} : std::vector{pixel, plane};
  compute.stages = {{.output = compute.add({"Y", extents_of(axes), Role::kOutput, value->dtype()}),
                     .spatial = axes,
                     .indices = indices_of(axes),
                     .body = value}};
  return compute;
}

// A copy with padding at either end, from elements or words that lie any distance apart.
Compute random_narrow_copy(DType dtype, Random& random) {
  const Axis row{"row", random.between(1, 5)};
  const Axis column{"column", extent_up_to(150, random)};
  const bool is_wide = random.chance(0.3);
  const int together = is_wide ? size_of(DType::kWord) / size_of(dtype) : 1;
  const int stride = random_tasks::one_of(random, {together, together, 2 * together, 1, 2, 3, 4, 7, -1});
  const Dim length = column.extent * std::abs(stride) + together - 1;
  Compute compute;
  const TensorId x = compute.add({"X", {random.between(1, 5), length}, Role::kInput, dtype});
  const Expr place = (stride < 0 ? column.extent - 1 - column.index() : column.index() * stride) +
                     random_tasks::one_of(random, {0, 0, -1, 1, -9, 20});
  const std::vector<Expr> indices = {row.index() - random.between(0, 1), place};
  const Expr is_inside = all_of({compute.tensors[x].contains(indices), less(place + together - 1, length)});
  const Expr value = load(x, indices, is_inside, integer_constant(77, is_wide ? DType::kWord : dtype));
  const std::vector<Axis> axes = random.chance(0.6) ? std::vector{row, column} : std::vector{column, row};
  const DType result = is_wide ? DType::kUInt32 : random.chance(0.7) ? dtype : DType::kInt16;
  compute.stages = {{.output = compute.add({"Y", extents_of(axes), Role::kOutput, result}),
                     .spatial = axes,
                     .indices = indices_of(axes),
                     .body = cast(value, result)}};
  return compute;
}

Json random_depthwise(Random& random) {
  using random_tasks::one_of;
  const int64_t groups = one_of(random, {1, 5, 16, 40});
  Json task =
      Json::object({{"op", "conv"},
                    {"dtype", one_of(random, {"uint8", "int8"})},
                    {"layout", one_of(random, {"NHWC", "NHWC", "NCHW"})},
                    {"batch", random.between(1, 2)},
                    {"in_channels", groups},
                    {"out_channels", groups * one_of(random, {1, 1, 1, 2, 9})},
                    {"groups", groups},
                    {"size", std::vector{random.between(9, 12), random.between(9, 12)}},
                    {"kernel", std::vector{one_of(random, {3, 3, 1, 2, 5}), one_of(random, {3, 3, 4, 5})}},
                    {"pad", random.between(0, 2)},
                    {"stride", one_of(random, {1, 1, 2})},
                    {"dilation", one_of(random, {1, 1, 2})},
                    {"zero_point", random.chance(0.8)},
                    {"weight_zero_point", random.chance(0.2)},
                    {"epilogue", random_tasks::integer_epilogue(random)}});
  return random.chance(0.7) ? task.set("weight_range", std::vector{-64, 64}) : task;
}

TEST_CASE("quantising rounds ties to even and saturates, whatever the float and however it is stored") {
  on_each_cpu([](const Runner& run, const Target& target) {
    for (int seed = 0; seed < cases(9); ++seed) {
      Random random(seed);
      constexpr DType kTypes[] = {DType::kUInt8, DType::kInt8,  DType::kUInt8,
                                  DType::kInt8,  DType::kInt16, DType::kUInt16};
      check_against_reference(run, target, random_quantizing(kTypes[seed % std::size(kTypes)], random),
                              random, [&](const Tensor& tensor) {
                                return is_float(tensor.dtype) ? floats_to_quantize(tensor, random)
                                                              : random_tasks::integers_of(tensor, random);
                              });
    }
  });
}

TEST_CASE("short, padded, strided and wide moves of narrow elements are right, and stay in their buffers") {
  on_each_cpu([](const Runner& run, const Target& target) {
    for (int seed = 0; seed < cases(9); ++seed) {
      Random random(seed);
      check_against_reference(
          run, target, random_narrow_copy(seed % 3 == 0 ? DType::kInt16 : DType::kUInt8, random), random,
          [&](const Tensor& tensor) {
            const Range range = tensor.range();
            return random_tasks::elements_of(
                tensor, [&] { return static_cast<double>(random.between(range.least, range.most)); });
          });
    }
  });
}

TEST_CASE("depthwise convolutions of any window are exact with each dot instruction") {
  int first = 0;
  on_each_cpu([&](const Runner& run, const Target& target) {
    for (int seed = first; seed < first + cases(3); ++seed) {
      Random random(seed);
      integer_properties::check(
          run, target,
          seed % 3 == 2 ? random_ranged_task(random, random_depthwise) : random_depthwise(random), random);
    }
    first += cases(3);
  });
}

}  // namespace
}  // namespace autotune
