#include "schedule/tiling.h"

#include <algorithm>

#include "schedule/joined_dots.h"
#include "schedule/matrix_tile.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// Two multiply-add units with a latency of four need eight chains; half of that is still worth a trial.
constexpr int64_t kMinAccumulators = 4;
// Bounds the instructions in a loop, and with them the time to compile.
constexpr int64_t kMaxUnrolledUpdates = 128;
// Less arithmetic than this may be fastest on one thread.
constexpr double kSmallNest = 2e6;
// The most accumulators that a thread carries between two blocks of a reduction.
constexpr int64_t kMaxCarriedBytes = 1 << 20;
// Along an axis whose extent varies, each shorter tile needs code too.
constexpr int64_t kMaxOpenRows = 8;
// With more, a step of joined dot products would too often take the long way.
constexpr int64_t kMaxJoinedVectors = 2;
// As many as are quantised together.
constexpr int64_t kMaxInterleavedVectors = 4;
// About the multiply-adds that take as long as waking a thread.
constexpr int64_t kWorkPerThread = 1 << 15;
// With fewer tiles for each thread, one tile more or less unbalances them.
constexpr int64_t kTilesPerShare = 4;

// In multiply-adds. A point with no reduction is bound by memory.
int64_t weight_of_point(const Nest& nest) { return nest.reduce.empty() ? 16 : nest.terms_of_step(); }

// Rows whose length varies may be long, and may lie any distance apart. With no reduction to share their
// operands, they are best walked one at a time from end to end.
bool walks_open_rows(const Nest& nest, const Orientation& o) {
  return nest.reduce.empty() && !o.transposed && o.vector_axis &&
         !nest.axes[*o.vector_axis].extent.is_fixed();
}

Grid whole_grid(const Nest& nest, const Tiling& t) {
  Grid grid;
  for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
    (t.orientation->is_column[axis] ? grid.column_tiles : grid.row_tiles) *=
        ceil_div(nest.axes[axis].extent, t.tile_extent(nest, axis));
  }
  return grid;
}

Grid shared_grid(const Nest& nest, const Tiling& t) {
  Grid grid = whole_grid(nest, t);
  grid.shares = shares_of(volume(nest.axes) * weight_of_point(nest), t.threads);
  grid.row_blocks = ceil_div(grid.row_tiles, t.row_block);
  grid.column_blocks = ceil_div(grid.column_tiles, t.column_block);
  if (grid.shares == 1) return grid;
  Dim& outer = t.rows_outer ? grid.row_blocks : grid.column_blocks;
  Dim& inner = t.rows_outer ? grid.column_blocks : grid.row_blocks;
  const Dim& outer_tiles = t.rows_outer ? grid.row_tiles : grid.column_tiles;
  const Dim& inner_tiles = t.rows_outer ? grid.column_tiles : grid.row_tiles;
  const Dim outer_shares = min(grid.shares, max(outer_tiles / kTilesPerShare, 1));
  if (inner != inner_tiles) inner = min(inner_tiles, round_up(inner, ceil_div(grid.shares, outer_shares)));
  if (outer != outer_tiles)
    outer = min(outer_tiles, round_up(outer, max(outer_shares, ceil_div(grid.shares, max(inner, 1)))));
  return grid;
}

void fit_register_tile(const Nest& nest, const Target& target, Tiling& t) {
  const Orientation& o = *t.orientation;
  int64_t most_rows = o.row_axis ? std::min(nest.axes[*o.row_axis].extent.most(), kMaxRows) : 1;
  if (o.row_axis && !nest.axes[*o.row_axis].extent.is_fixed() && !nest.reduce.empty())
    most_rows = std::min(most_rows, kMaxOpenRows);
  int64_t most_vectors =
      o.vector_axis ? std::min(ceil_div(nest.axes[*o.vector_axis].extent.most(), t.lanes), kMaxVectors) : 1;
  if (std::ranges::count(nest.unrolled, true) > 0) most_rows = most_vectors = 1;
  // Turned, any other tile would store short vectors all along an axis that varies.
  if (o.transposed && nest.reduce.empty() && !nest.axes[*o.row_axis].extent.is_fixed()) {
    t.rows = t.lanes;
    most_vectors = 1;
  }
  if (walks_open_rows(nest, o)) most_rows = 1;
  t.rows = std::min(t.rows, most_rows);
  t.vectors = std::min(t.vectors, most_vectors);
  if (o.interleaved) {
    t.rows = nest.axes[*o.row_axis].extent.fixed();
    t.vectors = std::min(t.vectors, kMaxInterleavedVectors);
    return;
  }

  // Beside the accumulators, the shorter side's operands stay in registers while the other's pass through.
  const int64_t registers =
      target.vector_registers() - (target.isa == Isa::kSse2 || nest.has_loose_products ? 2 : 1);
  while (t.rows * t.vectors + std::min(t.rows, t.vectors) > registers) --t.rows;
  // A pair takes two elements of each side, and two sums of them.
  while (nest.shortcut && t.rows * t.vectors + 2 * std::min(t.rows, t.vectors) + 3 > registers)
    --(t.vectors > t.rows ? t.vectors : t.rows);
  // Each side has two words at a step, and there are two products in flight. Each vector needs a proof.
  if (is_joinable(nest.body) && most_rows > 1) t.vectors = std::min(t.vectors, kMaxJoinedVectors);
  while (is_joinable(nest.body) && (t.rows + 2) * t.vectors + 3 > registers)
    --(t.rows == 1 ? t.vectors : t.rows);
  // Inner sums push the accumulators out to memory. Each vector also needs its words, packed and unpacked.
  while (nest.has_inner_sums && (t.rows + 2) * t.vectors > registers)
    --(t.vectors > t.rows ? t.vectors : t.rows);
  if (nest.reduce.empty()) return;
  while (t.rows * t.vectors < kMinAccumulators && t.rows < most_rows) ++t.rows;
  while (t.rows * t.vectors < kMinAccumulators && t.vectors < most_vectors) ++t.vectors;
  // An odd row would take the registers and the time of two.
  if (is_matrix_step(nest.body) && t.rows > 1 && t.rows < most_rows) t.rows -= t.rows % 2;
}

void fit_blocks(const Nest& nest, Tiling& t) {
  for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
    (t.orientation->is_column[axis] ? t.column_tiles : t.row_tiles) *=
        ceil_div(nest.axes[axis].extent.most(), t.tile_extent(nest, axis));
  }
  t.row_block = std::min(t.row_block, power_of_two_from(t.row_tiles));
  t.column_block = std::min(t.column_block, power_of_two_from(t.column_tiles));
  while (t.reduce_blocks > 1 && t.row_block * t.rows * t.vectors * t.lanes * 4 > kMaxCarriedBytes)
    t.row_block /= 2;

  if (walks_open_rows(nest, *t.orientation)) {
    t.row_block = 1;
    t.column_block = power_of_two_from(t.column_tiles);
    t.rows_outer = true;
  }
  if (nest.is_open()) {
    t.row_blocks = ceil_div(t.row_tiles, t.row_block);
    t.column_blocks = ceil_div(t.column_tiles, t.column_block);
    if (t.row_tiles == 1 || t.column_tiles == 1) t.rows_outer = t.column_tiles == 1;
    return;
  }
  const double work =
      real(volume(nest.spatial).fixed()) * real(volume(nest.reduce).fixed() * weight_of_point(nest));
  const int64_t least_items =
      work < kSmallNest ? 1 : std::min<int64_t>(t.threads, t.row_tiles * t.column_tiles);
  while (true) {
    t.row_blocks = ceil_div(t.row_tiles, t.row_block);
    t.column_blocks = ceil_div(t.column_tiles, t.column_block);
    if (t.work_items() >= least_items) break;
    (t.column_block == 1 || (t.rows_outer && t.row_block > 1) ? t.row_block : t.column_block) /= 2;
  }
  if (t.row_blocks == 1 || t.column_blocks == 1) t.rows_outer = t.column_blocks == 1;
}

void fit_reduce_block(const Nest& nest, Tiling& t) {
  constexpr int64_t kAlignment = 8;  // so that unrolling divides the blocks if it divides the whole
  const std::optional<size_t> axis = t.orientation->blocked_axis;
  t.reduce_block_size = axis ? nest.axes[*axis].extent.fixed() : 0;
  if (t.reduce_block >= t.reduce_block_size) t.reduce_block = 0;
  if (t.reduce_block == 0) return;
  const int64_t extent = t.reduce_block_size;
  t.reduce_block_size = round_up(ceil_div(extent, ceil_div(extent, t.reduce_block)), kAlignment);
  t.reduce_blocks = ceil_div(extent, t.reduce_block_size);
}

void fit_unrolling(const Nest& nest, Tiling& t) {
  const int64_t updates =
      t.rows * t.vectors * (nest.has_inner_sums ? 2 * nest.body_operations : nest.terms_of_step());
  const int64_t budget = t.orientation->reduces_across_lanes(nest)
                             ? 1
                             : std::min(t.unroll, std::max<int64_t>(kMaxUnrolledUpdates / updates, 1));
  t.unroll = 1;
  for (size_t axis = nest.axes.size(); axis-- > nest.spatial.size();) {
    const Dim& extent = nest.axes[axis].extent;
    const bool blocked = axis == t.orientation->blocked_axis && t.reduce_blocks > 1;
    if (!blocked && extent.is_fixed() && t.unroll * extent.fixed() <= budget) {
      t.unroll *= extent.fixed();
      ++t.unrolled_loops;
      continue;
    }
    if (nest.is_guarded(axis)) break;
    // An extent that varies gets a second loop for what is left over.
    t.partial_unroll = std::min(budget / t.unroll, extent.is_fixed() ? budget : extent.most() / 2 + 1);
    while ((extent.is_fixed() && extent % t.partial_unroll != 0) ||
           (blocked && t.reduce_block_size % t.partial_unroll != 0))
      --t.partial_unroll;
    t.unroll *= t.partial_unroll;
    break;
  }
}

}  // namespace

int64_t Tiling::tile_extent(const Nest& nest, size_t spatial_axis) const {
  if (spatial_axis == orientation->vector_axis) return vectors * lanes;
  if (spatial_axis == orientation->row_axis) return rows;
  return nest.unrolled[spatial_axis] ? nest.axes[spatial_axis].extent.fixed() : 1;
}

bool Tiling::packs_panel() const {
  constexpr int64_t kRowsThatPay = 24;
  return pack || (orientation->has_scattered_panel && rows * std::min(row_block, row_tiles) >= kRowsThatPay);
}

bool Tiling::shares_window(const Nest& nest) const {
  return orientation->window && rows > 1 && orientation->window->axis + unrolled_loops >= nest.axes.size();
}

int64_t Tiling::block_steps(const Nest& nest) const {
  const int64_t steps = volume(nest.reduce).most();
  return reduce_blocks > 1 ? steps / nest.axes[*orientation->blocked_axis].extent.fixed() * reduce_block_size
                           : steps;
}

Dim shares_of(const Dim& work, int threads) {
  return threads == 1 ? 1 : min(max(work / kWorkPerThread, 1), threads);
}

Grid grid_of(const Nest& nest, const Tiling& tiling) {
  if (nest.is_open()) return shared_grid(nest, tiling);
  return {tiling.row_tiles, tiling.column_tiles, tiling.row_blocks, tiling.column_blocks, tiling.threads};
}

Tiling tiling_at(const Nest& sample, Tiling tiling) {
  const Grid grid = shared_grid(sample, tiling);
  tiling.row_tiles = grid.row_tiles.fixed();
  tiling.column_tiles = grid.column_tiles.fixed();
  tiling.row_blocks = grid.row_blocks.fixed();
  tiling.column_blocks = grid.column_blocks.fixed();
  tiling.row_block = ceil_div(tiling.row_tiles, tiling.row_blocks);
  tiling.threads = grid.shares == 1 ? 1 : tiling.threads;
  return tiling;
}

Tiling fit_tiling(const Nest& nest, const Orientation& orientation, const TilingKnobs& knobs,
                  const Target& target, int threads) {
  Tiling t{knobs, &orientation, target.float_lanes() * orientation.lanes_per_word, threads};
  fit_register_tile(nest, target, t);
  fit_reduce_block(nest, t);
  fit_blocks(nest, t);
  fit_unrolling(nest, t);
  t.pack = orientation.must_pack_panel || (t.pack && orientation.can_pack_panel && t.row_block > 1);
  t.prefetch = t.prefetch && orientation.panel && orientation.prepacked[*orientation.panel] &&
               t.column_tiles * t.reduce_blocks > 1;
  return t;
}

}  // namespace autotune
