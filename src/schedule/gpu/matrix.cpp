#include "schedule/gpu/matrix.h"

#include <algorithm>
#include <cmath>

#include "ir/contraction.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int kSharedLanes = 4;  // the widest access that shared memory serves at once
constexpr int64_t kBaseRegisters = 28;
// Bounds the instructions in the innermost loop, and with them the time to compile.
constexpr int64_t kMaxUnrolledUpdates = 512;
constexpr int64_t kMaxSerialUpdates = 64;

int64_t innermost_stride(const Expr& load, const std::vector<Axis>& axes) {
  const Dim stride = axes.empty() ? 0 : stride_along(load->offset(), axes.back().name).value_or(0);
  return stride == 0 ? kIrregular : std::max(-stride.least(), stride.most());
}

// A packed copy is made once, and so cannot follow a call's sizes.
bool is_read_alike(const MatrixProduct& product, const MatrixProduct::Side& side) {
  return !side.load->is_open && are_fixed({volume(product.batch), side.lines(), volume(product.depth)});
}

void derive(const MatrixProduct& product, const GpuLimits& gpu, MatrixTiling& t) {
  const int64_t threads = t.threads[kRowSide] * t.threads[kColumnSide];
  const int64_t warp = std::min<int64_t>(gpu.warp, threads);
  t.warp_across =
      std::clamp(t.warp_across, ceil_div(warp, t.threads[kRowSide]), std::min(t.threads[kColumnSide], warp));
  t.launch = {.threads = threads, .registers = t.per_thread[kRowSide] * t.per_thread[kColumnSide]};
  int64_t fetched = 0;
  for (const size_t s : {kRowSide, kColumnSide}) {
    const MatrixProduct::Side& operand = product.sides[s];
    MatrixTiling::Side& side = t.sides[s];
    side.per_block = t.per_thread[s] * t.threads[s];
    side.warp_threads = s == kColumnSide ? t.warp_across : warp / t.warp_across;
    side.lanes = static_cast<int>(std::min<int64_t>(t.per_thread[s], s == kColumnSide  ? gpu.vector_lanes
                                                                     : gpu.is_serial() ? 1
                                                                                       : kSharedLanes));
    side.fetch_lanes =
        static_cast<int>(std::min<int64_t>(operand.lanes, operand.along_depth ? t.depth : side.per_block));
    side.fetches = ceil_div(side.per_block * t.depth / side.fetch_lanes, threads);
    side.pitch = side.per_block + (t.padded && operand.along_depth ? side.lanes : 0);
    t.launch.shared_bytes += static_cast<int64_t>(t.staging) * t.depth * side.pitch * size_of(product.dtype);
    // Two sets of a step's values are alive at once; a fetch also needs its address and its guard.
    t.launch.registers += gpu.is_serial() ? t.per_thread[s] : 2 * t.per_thread[s];
    fetched += t.staging == Staging::kNone ? 2 * t.per_thread[s] : side.fetches * (side.fetch_lanes + 3);
  }
  if (!gpu.is_serial() && (t.staging == Staging::kNone || t.unrolls_fetches())) t.launch.registers += fetched;
  t.launch.registers = kBaseRegisters + t.launch.registers * registers_for(product.dtype);
}

int64_t& larger_of(std::array<int64_t, 2>& pair) {
  return pair[kRowSide] >= pair[kColumnSide] ? pair[kRowSide] : pair[kColumnSide];
}

// Takes one step towards the device's limits; false once it is within them.
bool shrink(const GpuLimits& gpu, MatrixTiling& t) {
  constexpr int64_t kLeastUsefulDepth = 8;
  const bool staged = t.staging != Staging::kNone;
  const bool too_many_fetches = staged && !t.unrolls_fetches() && !gpu.is_serial();
  const bool too_large = t.launch.shared_bytes > gpu.shared_bytes || too_many_fetches;
  const bool fits = !too_large && t.launch.registers_fit(gpu);
  if (t.launch.threads > gpu.max_threads) {
    larger_of(t.threads) /= 2;
    return true;
  }
  if (t.staging == Staging::kDouble && (gpu.is_serial() || t.most_steps == 1)) {
    t.staging = Staging::kSingle;
    return true;
  }
  if (fits) return false;
  if (staged && t.depth > kLeastUsefulDepth && (too_large || !gpu.is_serial())) {
    t.depth /= 2;
  } else if (larger_of(t.per_thread) > 1) {
    // A serial device's rows cost a whole register each.
    (gpu.is_serial() && t.per_thread[kRowSide] > 1 ? t.per_thread[kRowSide] : larger_of(t.per_thread)) /= 2;
  } else if (t.launch.threads > gpu.warp) {
    larger_of(t.threads) /= 2;
  } else if (staged) {
    t.staging = Staging::kNone;
  } else {
    return false;
  }
  return true;
}

// No tile is larger than the matrix, and no block smaller than a warp if the matrix can fill one.
void fit_to_shape(const MatrixProduct& product, const GpuLimits& gpu, MatrixTiling& t) {
  std::array<int64_t, 2> most{};
  for (const size_t s : {kRowSide, kColumnSide}) {
    const int64_t lines = power_of_two_from(product.largest.lines[s]);
    t.per_thread[s] = std::min(t.per_thread[s], lines);
    most[s] = lines / t.per_thread[s];
    t.threads[s] = std::min(t.threads[s], most[s]);
  }
  for (const size_t s : {kColumnSide, kRowSide}) {
    while (t.threads[kRowSide] * t.threads[kColumnSide] * 2 <= std::min(gpu.warp, gpu.max_threads) &&
           t.threads[s] < most[s])
      t.threads[s] *= 2;
  }
}

}  // namespace

ProductShape<int64_t> MatrixProduct::shape_in(const Nest& nest) const {
  const auto points = [&](const std::vector<Axis>& axes) {
    int64_t count = 1;
    for (const Axis& axis : axes)
      count *= std::max<int64_t>(std::ranges::find(nest.axes, axis.name, &Axis::name)->extent.most(), 1);
    return count;
  };
  return {points(batch), {points(sides[0].axes), points(sides[1].axes)}, points(depth)};
}

Expr MatrixProduct::element(const Side& side, const Expr& line, const Expr& step) const {
  Bindings bindings;
  bind_position(bindings, side.axes, line);
  bind_position(bindings, depth, step);
  const Expr placed = substitute(side.load, bindings);
  return placed->op == Op::kLoad
             ? guarded(placed, all_of({less(line, side.lines()), less(step, volume(depth))}))
             : placed;
}

Bindings MatrixProduct::point(const Expr& batch_number, const Expr& row, const Expr& column) const {
  Bindings bindings;
  bind_position(bindings, batch, batch_number);
  bind_position(bindings, sides[kRowSide].axes, row);
  bind_position(bindings, sides[kColumnSide].axes, column);
  return bindings;
}

Expr MatrixProduct::contains(const Expr& row, const Expr& column) const {
  return all_of({less(row, sides[kRowSide].lines()), less(column, sides[kColumnSide].lines())});
}

Expr MatrixProduct::multiplied(const Expr& row, const Expr& column) const {
  if (instruction == nullptr) return row * column;
  return columns_are_left ? dot(*instruction, {column, row}) : dot(*instruction, {row, column});
}

int MatrixProduct::widest_load(const Side& side, bool along_depth, int most, Alignment alignment) const {
  const Axis line{"$line", side.lines()};
  const Axis step{"$step", volume(depth)};
  for (int lanes = most; lanes > 1; lanes /= 2) {
    const Axis& axis = along_depth ? step : line;
    const Expr vector = variable(axis.name, {0, ceil_div(axis.extent.most(), lanes)}) * lanes + lane(lanes);
    const Expr load = element(side, along_depth ? line.index() : vector, along_depth ? vector : step.index());
    if (load->op != Op::kLoad || load->guard()->lanes > 1 ||
        slope_across_lanes(load->offset()) != side.stride)
      continue;
    if (alignment == Alignment::kAny ||
        constant_index(at_lane(load->offset(), 0) % (lanes * side.stride)) == 0)
      return lanes;
  }
  return 1;
}

std::optional<MatrixProduct> as_matrix_product(const Nest& nest, const std::vector<Tensor>& buffers,
                                               const GpuLimits& gpu) {
  const auto pads_with_zero = [](const Expr& load) { return is_number(load->fill(), 0); };
  if (!is_contraction(nest.reduce, nest.reduction, nest.body) || nest.operands.size() != 2 ||
      !std::ranges::all_of(nest.body->args, pads_with_zero)) {
    return std::nullopt;
  }
  const ContractionAxes axes = contraction_axes(nest.spatial, nest.operands[0].load, nest.operands[1].load);
  MatrixProduct product{.batch = axes.shared, .depth = nest.reduce, .dtype = nest.body->args[0]->dtype()};
  for (size_t s = 0; s < 2; ++s) {
    MatrixProduct::Side& side = product.sides[s];
    side.axes = axes.own[s];
    side.load = nest.operands[s].load;
    side.stride = nest.operands[s].element_bytes / size_of(buffers[side.load->tensor()].dtype);
    side.prepacked = nest.operands[s].is_constant() && !nest.result.is_constant() &&
                     is_read_alike(product, side) &&
                     most_points(product.batch) * most_points(side.axes) * most_points(product.depth) <=
                         8 * nest.operands[s].elements;
    side.along_depth = !side.prepacked &&
                       innermost_stride(side.load, product.depth) < innermost_stride(side.load, side.axes);
    side.lanes = side.prepacked
                     ? gpu.vector_lanes
                     : product.widest_load(side, side.along_depth, gpu.vector_lanes, Alignment::kAny);
  }
  if (innermost_stride(nest.destination, product.sides[0].axes) <
      innermost_stride(nest.destination, product.sides[1].axes)) {
    std::swap(product.sides[0], product.sides[1]);
  }
  if (nest.body->op == Op::kDot) {
    product.instruction = &instruction_of(nest.body);
    product.columns_are_left = product.sides[kColumnSide].load == nest.body->args[0];
  }
  product.largest = product.shape_in(nest);
  return product;
}

MatrixTiling fit_matrix(const Nest& nest, const MatrixProduct& product, const MatrixKnobs& knobs,
                        const GpuLimits& gpu) {
  MatrixTiling t{knobs};
  t.depth = std::min(t.depth, power_of_two_from(product.largest.depth));
  t.padded = t.padded && (product.sides[kRowSide].along_depth || product.sides[kColumnSide].along_depth);
  do {
    fit_to_shape(product, gpu, t);
    t.warp_across = knobs.warp_across;
    if (t.staging == Staging::kNone) t.padded = false;
    derive(product, gpu, t);
    const int64_t updates = t.per_thread[kRowSide] * t.per_thread[kColumnSide] * product.instructions();
    const int64_t most_unrolled =
        gpu.is_serial() ? kMaxSerialUpdates * t.sides[kColumnSide].lanes : kMaxUnrolledUpdates;
    t.unroll = std::min({knobs.unroll, t.depth, std::max<int64_t>(most_unrolled / updates, 1)});
    // With nothing staged, a step is just one round of the loop.
    const int64_t tiles = ceil_div(product.largest.depth, t.staging == Staging::kNone ? t.unroll : t.depth);
    t.split = fit_split(nest, knobs.split, tiles, gpu);
    t.most_steps = ceil_div(tiles, t.split);
  } while (shrink(gpu, t));
  if (t.staging == Staging::kNone) {
    t.depth = t.unroll;
    derive(product, gpu, t);
  }
  const ProductGrid<int64_t> largest = t.grid(product.largest);
  t.launch.blocks = largest.blocks;
  if (largest.panels[kRowSide] == 1 || largest.panels[kColumnSide] == 1) t.rows_outer = true;
  return t;
}

Seconds estimate_matrix(const Nest& nest, const MatrixProduct& product, const MatrixTiling& t,
                        const GpuLimits& gpu) {
  const ProductGrid<int64_t> grid = t.grid(product.shape_in(nest));
  // In the time of one multiply-add: a load or store has a quarter of their units.
  const double access = gpu.is_serial() ? 1 : 4;
  const int column_lanes = t.sides[kColumnSide].lanes;
  const double updates = real(t.per_thread[kRowSide] * t.per_thread[kColumnSide] * product.instructions()) /
                         (gpu.is_serial() ? column_lanes : 1);
  const bool staged = t.staging != Staging::kNone;
  double reads = 0;     // for one step of the depth
  double fetching = 0;  // for one staged tile
  double traffic = 0;
  for (const size_t s : {kRowSide, kColumnSide}) {
    const MatrixProduct::Side& operand = product.sides[s];
    const MatrixTiling::Side& side = t.sides[s];
    const double indexing =
        operand.prepacked
            ? 1
            : 3 * real(std::ssize(product.depth) + std::ssize(conjuncts(operand.load->guard())));
    if (staged) {
      reads += real(t.per_thread[s]) / side.lanes * access * (side.lanes == 4 && !gpu.is_serial() ? 1.5 : 1);
      const double stores = operand.along_depth ? side.fetch_lanes * (t.padded ? 1 : 2) : 1;
      fetching += real(side.fetches) * (indexing + access * (1 + stores));
    } else {
      const int64_t lanes = operand.along_depth ? (gpu.is_serial() || s == kColumnSide ? 1 : side.fetch_lanes)
                                                : std::min(side.lanes, operand.lanes);
      const double scattered = operand.along_depth && !gpu.emulated_shared ? real(side.warp_threads) : 1;
      reads += real(t.per_thread[s]) / real(lanes) *
               (access * (gpu.emulated_shared ? 1 : 2) * scattered + indexing / 6);
    }
    const double sector_use = operand.along_depth && staged ? std::min(real(t.depth) / 8, 1.0) : 1;
    traffic += real(grid.blocks * side.per_block * grid.steps * t.depth * 4) / sector_use;
  }
  // A serial device has no other threads to fill a multiply-add's latency.
  // With barriers it also keeps the accumulators in memory, which was measured to cost four times over.
  const double chain = gpu.is_serial() ? std::max(8.0, staged ? 4 * updates : 0) : 0;
  const double per_step =
      std::max({updates, reads, chain}) + 0.25 * std::min(updates, reads) + 4 / real(t.unroll);
  const double barriers =
      staged ? (t.staging == Staging::kDouble ? 1 : 2) * (gpu.emulated_shared ? 2 * updates + 20 : 10) : 0;
  const ThreadWork work{real(grid.steps) * (real(t.depth) * per_step + fetching + barriers) +
                            updates * (2 + nest.tail_operations) + 60,
                        1 + real(grid.steps) * (t.staging == Staging::kDouble ? 0.3 : 1)};
  return launch_seconds(nest, t.launch, grid.blocks, work, traffic, gpu) + split_seconds(nest, t.split, gpu);
}

}  // namespace autotune
