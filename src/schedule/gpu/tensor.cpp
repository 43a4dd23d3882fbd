#include "schedule/gpu/tensor.h"

#include <algorithm>
#include <map>
#include <set>

#include "schedule/dot_instructions.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int kFirstWithMma = 75;
constexpr int kFirstWithAsyncCopy = 80;  // and with bfloat16 and TF32
constexpr int64_t kSectorBytes = 32;
// With more, a thread would have fewer than 255 registers.
constexpr int64_t kMaxWarps = 8;
// These bound the main loop's code, and with it the time to compile.
constexpr int64_t kMaxCopies = 24;
constexpr int64_t kMaxLoads = 48;
constexpr int64_t kMaxMultiplies = 128;
constexpr int64_t kMaxUnrolledCode = 320;  // in multiplies, of which a load counts as two
constexpr int64_t kSpareRegisters = 24;
// Tensor cores cut each partial sum off instead of rounding it, so their error grows with the length. Up to
// here it stays under a third of the tolerance.
constexpr int64_t kLongestWholeSum = 16384;
constexpr int64_t kMultipliesInBlock = 256;

DType staged_type(Math math) {
  return math == Math::kFloat16    ? DType::kFloat16
         : math == Math::kBFloat16 ? DType::kBFloat16
                                   : DType::kFloat32;
}

// Float32 if the operands cannot go to tensor cores.
Math math_for(DType left, DType right, Math allowed) {
  if (left == right && is_short_float(left))
    return left == DType::kFloat16 ? Math::kFloat16 : Math::kBFloat16;
  const auto may_become = [&](DType dtype) {
    return dtype == DType::kFloat32 || dtype == staged_type(allowed);
  };
  return may_become(left) && may_become(right) ? allowed : Math::kFloat32;
}

const DotInstruction* mma_for(const MatrixProduct& matrix, const Target& target) {
  std::pair types(matrix.instruction->left, matrix.instruction->right);
  if (matrix.columns_are_left) std::swap(types.first, types.second);
  for (const DotInstruction* row : dot_instructions_of(target)) {
    if (row->is_matrix && std::pair(row->left, row->right) == types) return row;
  }
  return nullptr;
}

Expr at_upper_ends(const Expr& index) {
  if (!index->is_open) return index;
  std::map<std::string, Dim> ends;
  for (const OpenSize& size : sizes_of(index)) ends[size.name] = size.range.most;
  return with_sizes(index, ends);
}

// Of a patch in the middle of the operand, which is as long in the direction of memory as a warp's loads.
// Sizes are at their upper ends.
double sector_use_of(const MatrixProduct& matrix, const MatrixProduct::Side& side, DType dtype) {
  const int64_t lines = std::min<int64_t>(most_points(side.axes), side.along_depth ? 4 : kWarpThreads);
  const int64_t steps = std::min<int64_t>(matrix.largest.depth, side.along_depth ? kWarpThreads : 4);
  Bindings batch;
  bind_position(batch, matrix.batch, 0);
  std::set<int64_t> elements;
  std::set<int64_t> sectors;
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t step = 0; step < steps; ++step) {
      Bindings point = batch;
      bind_position(point, side.axes, most_points(side.axes) / 2 / lines * lines + line);
      bind_position(point, matrix.depth, step);
      const std::optional<int64_t> offset =
          constant_index(at_upper_ends(substitute(side.load->offset(), point)));
      if (!offset) return 1;  // it is looked up in data
      elements.insert(*offset);
      sectors.insert(floor_div(*offset * size_of(dtype) / side.stride, kSectorBytes));
    }
  }
  return real(std::ssize(elements) * size_of(dtype)) / real(std::ssize(sectors) * kSectorBytes);
}

TensorProduct::Route route_of(const TensorProduct& product, size_t s, DType dtype, const GpuLimits& gpu) {
  const MatrixProduct::Side& side = product.matrix.sides[s];
  TensorProduct::Route route{.source = side.prepacked ? product.staged : dtype};
  route.lanes = static_cast<int>(kChunkBytes / size_of(route.source));
  if (!side.prepacked) {
    const int down = product.matrix.widest_load(side, true, route.lanes, Alignment::kNatural);
    const int across = product.matrix.widest_load(side, false, route.lanes, Alignment::kNatural);
    route.along_depth = down >= across;
    route.lanes = std::max(down, across);
    route.threads_follow_lines = route.lanes == 1 && !side.along_depth;
    route.sector_use = sector_use_of(product.matrix, side, dtype);
    route.conditions = static_cast<int>(conjuncts(side.load->guard()).size());
  }
  route.is_async =
      gpu.architecture >= kFirstWithAsyncCopy && route.source == product.staged && route.lanes > 1;
  return route;
}

// Where threads follow the lines, any order of the depth moves the same sectors. With the channels last, the
// elements that a thread gathers share one tap, and so one guard.
void put_guarded_axes_first(TensorProduct& product) {
  for (const size_t s : kSides) {
    if (!product.routes[s].threads_follow_lines || !product.matrix.sides[1 - s].prepacked) continue;
    std::ranges::stable_partition(product.matrix.depth, [&](const Axis& axis) {
      return depends_on(product.matrix.sides[s].load->guard(), axis.name);
    });
  }
}

// What ptxas needs so as not to spill in the main loop. It takes more where it may, to keep addresses.
int64_t registers_of(const TensorProduct& product, const TensorTiling& t) {
  constexpr int64_t kBase = 24;
  int64_t registers = kBase + t.sums() * (t.sum_blocks ? 2 : 1);
  for (const size_t s : kSides) {
    const TensorProduct::Route& route = product.routes[s];
    const TensorTiling::Side& side = t.sides[s];
    // The fragments of two slices, and an address for each slice that the swizzle sets apart.
    registers += t.per_warp[s] / 2 + std::min<int64_t>(t.depth / product.slice(), 4);
    // An address, and a coordinate for each pair of bounds.
    if (!product.matrix.sides[s].prepacked) registers += side.copies * (2 + (route.conditions + 1) / 2);
    if (route.is_async) continue;
    const int64_t held = std::max<int64_t>(int64_t{route.lanes} * size_of(route.source) / 4, 1);
    registers += side.loads * (held + (route.lanes > 1 ? 0 : route.conditions > 4 ? 3 : 1));
  }
  return registers;
}

void derive(const Nest& nest, const TensorProduct& product, const TensorKnobs& wanted, const GpuLimits& gpu,
            TensorTiling& t) {
  const int64_t tiles = ceil_div(product.matrix.largest.depth, t.depth);
  t.split = fit_split(nest, wanted.split, tiles, gpu);
  t.most_steps = ceil_div(tiles, t.split);
  t.stages = product.has_async_copies() ? std::min(t.stages, t.most_steps + 1) : 2;
  t.launch = {.threads = t.warps[kRowSide] * t.warps[kColumnSide] * kWarpThreads};
  for (const size_t s : kSides) {
    const TensorProduct::Route& route = product.routes[s];
    TensorTiling::Side& side = t.sides[s];
    side.tile = {t.per_warp[s] * t.warps[s], t.depth, product.staged, route.along_depth};
    side.ahead = route.is_async ? t.stages - 1 : 1;
    side.slots = std::min(side.ahead + 1, t.most_steps);
    side.copies = ceil_div(side.tile.elements() / product.copy_lanes(s), t.launch.threads);
    side.loads = side.copies * product.copy_lanes(s) / route.lanes;
    t.launch.shared_bytes += side.slots * side.tile.elements() * size_of(product.staged);
  }
  // Columns that arrive as vectors cannot be put in another order.
  const int64_t result_bytes = t.split > 1 ? 4 : nest.result.element_bytes;
  t.run = product.routes[kColumnSide].along_depth
              ? std::clamp<int64_t>(kChunkBytes / result_bytes, 2,
                                    std::min<int64_t>(t.per_warp[kColumnSide] / 4, 8))
              : 2;
  t.sum_blocks.reset();
  if (is_float(nest.dtype()) && t.most_steps * t.depth > kLongestWholeSum)
    t.sum_blocks = SumBlocks{kMultipliesInBlock, t.most_steps * t.depth > 16 * kLongestWholeSum};
  t.launch.registers = registers_of(product, t);
}

// Four lanes share a row of the result, and each should store 16 bytes.
int64_t least_per_warp(const Nest& nest, const TensorProduct& product, size_t s) {
  const bool is_wide = s == kColumnSide && nest.result.element_bytes <= 2 && product.routes[s].along_depth &&
                       product.matrix.largest.lines[s] > kFragmentLines;
  return is_wide ? 2 * kFragmentLines : kFragmentLines;
}

// The pipeline loads one slice's fragments while it multiplies another's.
int64_t least_depth(const TensorProduct& product) { return 2 * product.slice(); }

void fit_to_shape(const Nest& nest, const TensorProduct& product, TensorTiling& t) {
  for (const size_t s : kSides) {
    const int64_t least = least_per_warp(nest, product, s);
    const int64_t lines = std::max(power_of_two_from(product.matrix.largest.lines[s]), least);
    t.per_warp[s] = std::clamp(t.per_warp[s], least, lines);
    t.warps[s] = std::min(t.warps[s], lines / t.per_warp[s]);
  }
  t.depth =
      std::max(std::min({t.depth, power_of_two_from(product.matrix.largest.depth), 8 * product.slice()}),
               least_depth(product));
}

int64_t multiplies_in_round(const TensorProduct& product, const TensorTiling& t) {
  return t.sums() / 4 * t.depth / product.slice();
}

// Takes one step towards the device's limits; false once it is within them.
bool shrink(const Nest& nest, const TensorProduct& product, const GpuLimits& gpu, TensorTiling& t) {
  const auto halve_larger = [](std::array<int64_t, 2>& pair, const std::array<int64_t, 2>& least) {
    const size_t s =
        pair[kRowSide] / least[kRowSide] >= pair[kColumnSide] / least[kColumnSide] ? kRowSide : kColumnSide;
    if (pair[s] == least[s]) return false;
    pair[s] /= 2;
    return true;
  };
  if (t.launch.threads > kMaxWarps * kWarpThreads) return halve_larger(t.warps, {1, 1});
  const auto& [rows, columns] = t.sides;
  const bool too_large = t.launch.shared_bytes > std::max(gpu.shared_bytes, gpu.dynamic_shared_bytes);
  const bool too_long = rows.copies + columns.copies > kMaxCopies || rows.loads + columns.loads > kMaxLoads ||
                        multiplies_in_round(product, t) > kMaxMultiplies;
  if (!too_large && !too_long && t.launch.registers_fit(gpu)) return false;
  if (too_large && t.stages > 2) {
    --t.stages;
  } else if (t.depth > least_depth(product)) {
    t.depth /= 2;
  } else {
    return halve_larger(t.per_warp, {kFragmentLines, least_per_warp(nest, product, kColumnSide)});
  }
  return true;
}

void fit_unrolling(const TensorProduct& product, const GpuLimits& gpu, TensorTiling& t) {
  const int64_t loads = t.sides[kRowSide].loads + t.sides[kColumnSide].loads;
  const int64_t rounds = t.rounds_in_loop();
  // In a loop, ptxas may keep an address for each load of each round.
  const int64_t registers = t.launch.registers + (rounds < t.most_steps ? 2 * loads * rounds : 0);
  const bool gathers = product.routes[kRowSide].lanes == 1 || product.routes[kColumnSide].lanes == 1;
  t.unrolled = rounds > 1 && !gathers && !t.sum_blocks && registers <= gpu.max_registers - kSpareRegisters &&
               rounds * (multiplies_in_round(product, t) + 2 * loads) <= kMaxUnrolledCode;
  if (t.unrolled) t.launch.registers = registers;
}

}  // namespace

std::optional<TensorProduct> as_tensor_product(const MatrixProduct& matrix,
                                               const std::vector<Tensor>& buffers, Math math,
                                               const Target& target) {
  // One vector by a matrix still gains the pipeline. A batch of them, such as a depthwise convolution, does
  // not.
  const bool is_worth_it =
      matrix.reuses_both() || (matrix.batch.empty() && !matrix.sides[kColumnSide].axes.empty());
  if (target.kind != TargetKind::kCuda || !is_worth_it) return std::nullopt;
  const auto type_of = [&](size_t s) {
    return matrix.instruction != nullptr ? DType::kWord : buffers[matrix.sides[s].load->tensor()].dtype;
  };
  TensorProduct product{matrix, math_for(type_of(kRowSide), type_of(kColumnSide), math)};
  if (matrix.instruction != nullptr) {
    product.staged = DType::kWord;
    product.of_bytes = mma_for(matrix, target);
    if (product.of_bytes == nullptr) return std::nullopt;
  } else {
    product.staged = staged_type(product.math);
    const int first = product.math == Math::kFloat16 ? kFirstWithMma : kFirstWithAsyncCopy;
    if (product.math == Math::kFloat32 || matrix.dtype != DType::kFloat32 || target.gpu.architecture < first)
      return std::nullopt;
  }
  for (const size_t s : kSides) product.routes[s] = route_of(product, s, type_of(s), target.gpu);
  put_guarded_axes_first(product);
  return product;
}

TensorTiling fit_tensor(const Nest& nest, const TensorProduct& product, const TensorKnobs& knobs,
                        const GpuLimits& gpu) {
  TensorTiling t{knobs};
  fit_to_shape(nest, product, t);
  do {
    derive(nest, product, knobs, gpu, t);
  } while (shrink(nest, product, gpu, t));
  fit_unrolling(product, gpu, t);
  const ProductGrid<int64_t> largest = t.grid(product.matrix.largest);
  t.launch.blocks = largest.blocks;
  // The order matters only if the blocks do not all run at once. Rows that vary may not fill a group.
  if (t.launch.blocks <= gpu.units * t.launch.resident_blocks(gpu) || largest.panels[kColumnSide] == 1 ||
      !are_fixed(extents_of(product.matrix.sides[kRowSide].axes)))
    t.group = 1;
  while (largest.panels[kRowSide] % t.group != 0) --t.group;
  return t;
}

}  // namespace autotune
