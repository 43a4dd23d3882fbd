// A guess at a tensor-core kernel's time. A round of the pipeline takes as long as its busiest part: the
// tensor cores, shared memory, the schedulers or the L2. The figures are from NVIDIA's white papers and
// published microbenchmarks; none was fitted to a measurement of these kernels.
#include <algorithm>
#include <cmath>

#include "schedule/gpu/tensor.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// All of one unit, and in its cycles.
constexpr double kSchedulers = 4;  // each has a tensor core, and a warp keeps to one
constexpr double kSharedBytesPerCycle = 128;
constexpr double kMostCacheBytesPerCycle = 48;
constexpr double kLoadCycles = 600;  // from the L2 or from memory, under load
constexpr double kSliceCycles = 35;  // from one mma to the next that needs its sums
constexpr double kBarrierCycles = 40;
constexpr double kCacheOverMemory = 3;

double cycles_per_second(const GpuLimits& gpu) {
  const double lanes = gpu.architecture <= 80 ? 64 : 128;
  return gpu.flops / 2 / gpu.units / lanes;
}

// Through mma.sync, which reaches about 63% of what a data-centre card since sm_90 can do.
double multiply_adds_per_cycle(const TensorProduct& product, const GpuLimits& gpu) {
  const int generation = gpu.architecture / 10;
  const double of_halves = generation == 9 || generation == 10 ? 1290 : gpu.architecture == 80 ? 1024 : 512;
  // An mma takes as long whatever its slice holds, and a word of bytes counts as one element.
  return of_halves * 2 / size_of(product.staged);
}

// Of one warp, to copy its share of a tile.
double copying_instructions(const TensorProduct& product, const TensorTiling& t, size_t s) {
  const TensorProduct::Route& route = product.routes[s];
  const TensorTiling::Side& side = t.sides[s];
  const double each_load = product.matrix.sides[s].prepacked ? 1 : 3 + route.conditions;
  const double converting = route.is_async ? 0 : route.source == product.staged && route.lanes > 1 ? 1 : 5;
  return real(side.loads) * each_load + real(side.copies) * converting;
}

// To find a round's slots, as counted in ptxas's code.
double slot_instructions(const TensorTiling& t, double slices) {
  if (t.unrolled || t.most_steps == 1) return 0;
  return (t.stages == power_of_two_from(t.stages) ? 6 : 20) + 4 * std::min(slices, 4.0);
}

// What one block asks of its unit for one tile.
struct Round {
  double multiplying = 0;
  double shared = 0;
  double instructions = 0;  // of each warp
  double fetched_bytes = 0;
};

Round round_of(const TensorProduct& product, const ProductShape<int64_t>& shape, const TensorTiling& t,
               const GpuLimits& gpu) {
  const double warps = real(t.launch.threads / kWarpThreads);
  const double slices = real(t.depth / product.slice());
  Round round{.multiplying = real(t.sides[kRowSide].tile.lines * t.sides[kColumnSide].tile.elements()) /
                             multiply_adds_per_cycle(product, gpu),
              .instructions = 10 + slices * real(t.sums()) / 4 + slot_instructions(t, slices)};
  for (const size_t s : kSides) {
    const TensorProduct::Route& route = product.routes[s];
    const MatrixProduct::Side& operand = product.matrix.sides[s];
    const SharedTile& tile = t.sides[s].tile;
    const double fragments = slices * real(t.per_warp[s] / kFragmentLines);
    const bool is_tf32 = product.math == Math::kTf32;
    round.instructions += copying_instructions(product, t, s) +
                          fragments * (size_of(tile.dtype) == 4 && !route.along_depth ? 4 : 1) +
                          (is_tf32 && route.is_async && !operand.prepacked ? 8 * fragments : 0);
    // Shared memory and the L1 are one, and each load through registers takes a turn there.
    round.shared +=
        (warps * fragments * kFragmentLines * kSliceBytes + real(tile.elements() * size_of(tile.dtype))) /
            kSharedBytesPerCycle +
        (route.is_async ? 0 : warps * real(t.sides[s].loads) * 2);
    const int64_t lines = operand.prepacked ? tile.lines : std::min(tile.lines, shape.lines[s]);
    round.fetched_bytes += real(lines * t.depth * size_of(route.source)) / route.sector_use;
  }
  return round;
}

}  // namespace

Seconds estimate_tensor(const Nest& nest, const TensorProduct& product, const TensorTiling& t,
                        const GpuLimits& gpu) {
  const ProductShape<int64_t> shape = product.matrix.shape_in(nest);
  const ProductGrid<int64_t> grid = t.grid(shape);
  const double clock = cycles_per_second(gpu);
  const int64_t blocks = ceil_div(grid.blocks, gpu.units);  // on the busiest unit
  const int64_t waves = ceil_div(blocks, t.launch.resident_blocks(gpu));
  const double resident = real(blocks) / real(waves);
  const double warps = resident * real(t.launch.threads / kWarpThreads);
  const double cache_rate =
      std::min(kMostCacheBytesPerCycle,
               kCacheOverMemory * gpu.bandwidth / clock / real(std::min<int64_t>(grid.blocks, gpu.units)));
  // A warp that is alone on its scheduler issues every other cycle.
  const double cycles_per_instruction = std::max(warps / kSchedulers, 2.0);

  const Round round = round_of(product, shape, t, gpu);
  const double fetching = resident * round.fetched_bytes / cache_rate;
  const double parts[] = {resident * round.multiplying * std::max(kSchedulers / warps, 1.0),
                          resident * round.shared, round.instructions * cycles_per_instruction, fetching,
                          real(t.depth / product.slice()) * kSliceCycles};
  double all = 0;
  for (const double part : parts) all += part;
  // The parts do not overlap perfectly, and only other blocks can use the time at a barrier.
  const double busy = 0.85 * std::ranges::max(parts) + 0.15 * all + kBarrierCycles / resident;
  const int64_t ahead = std::min(t.sides[kRowSide].ahead, t.sides[kColumnSide].ahead);
  // A tile arrives only after the latency and its own transfer, and so many are on their way at once.
  const double arrival = kLoadCycles + fetching;
  // Some loads take much longer than the usual, so a pipeline that is just deep enough still stalls.
  const double waiting = arrival / real(ahead);
  const double pipeline =
      arrival + busy + real(grid.steps - 1) * (std::max(busy, waiting) + 0.2 * std::min(busy, waiting));

  const bool has_tail = t.split == 1;
  const double stored_bytes =
      real(t.launch.threads * t.sums()) *
      (has_tail ? nest.result.element_bytes * (nest.tail_operands.size() > 1 ? 2 : 1) : 4);
  const double ending =
      (has_tail && !nest.tail_operands.empty() ? kLoadCycles : 0) + resident * stored_bytes / cache_rate +
      (60 + real(t.sums()) * (1 + (has_tail ? nest.tail_operations : 0) + 4 / real(t.run))) *
          cycles_per_instruction;

  // Each wave reads from memory the rows and the columns that its blocks cover.
  const double at_once = std::min(resident * gpu.units, real(grid.blocks));
  const double across = std::min(at_once / real(t.group), real(grid.panels[kColumnSide]));
  const double covered =
      across * real(t.sides[kColumnSide].tile.lines) + at_once / across * real(t.sides[kRowSide].tile.lines);
  const Seconds rereading =
      waves == 1 ? 0 : real(waves * grid.steps * t.depth * size_of(product.staged)) * covered / gpu.bandwidth;

  const Seconds working = real(waves) * (pipeline + ending) / clock;
  return overlapped_launch(working, distinct_bytes(nest) / gpu.bandwidth) + 0.1 * rereading +
         split_seconds(nest, t.split, gpu);
}

}  // namespace autotune
