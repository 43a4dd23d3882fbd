// How one nest is cut up: into register tiles, cache blocks and work items.
//
//   for each work item: a block of the grid of tiles
//     for each column of the block
//       for each block of the reduction           the panel may be packed here
//         for each row of the block               a tile; it may prefetch its share of the next panel
#pragma once

#include "schedule/orientation.h"
#include "target/target.h"

namespace autotune {

// What is asked for. Sizes come from the hardware, not from the extents, so edges are the rule.
struct TilingKnobs {
  int64_t rows = 1;
  int64_t vectors = 1;
  int64_t unroll = 1;        // steps of the reduction in one round of its innermost loop
  int64_t reduce_block = 0;  // a power of two; 0 for the whole
  int64_t row_block = 1;     // in tiles; a power of two
  int64_t column_block = 1;  // in tiles; a power of two
  bool rows_outer = true;    // the order of the work items, and so what the threads divide
  bool pack = false;
  bool prefetch = false;
};

// The knobs, cut to what fits and reset where they have no effect, and all that follows from them.
struct Tiling : TilingKnobs {
  const Orientation* orientation = nullptr;
  int lanes = 1;
  int threads = 1;
  // Where extents vary, these four are for the upper ends, and a call has the Grid below.
  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  int64_t reduce_blocks = 1;
  int64_t reduce_block_size = 0;  // along the blocked axis; the last block may be shorter
  int unrolled_loops = 0;         // the innermost reduce axes that have no loop at all
  int64_t partial_unroll = 1;     // of the next one out

  int64_t work_items() const { return row_blocks * column_blocks; }
  // By the knob, or because enough rows share a scattered panel.
  bool packs_panel() const;
  int64_t tile_extent(const Nest& nest, size_t spatial_axis) const;
  // The window's taps are unrolled, so one load can serve several of them.
  bool shares_window(const Nest& nest) const;
  // The steps of the reduction in one of its blocks.
  int64_t block_steps(const Nest& nest) const;
};

// The tiles and blocks of a call.
struct Grid {
  Dim row_tiles = 1;
  Dim column_tiles = 1;
  Dim row_blocks = 1;
  Dim column_blocks = 1;
  Dim shares = 1;  // the threads that it is worth
};

// Where extents vary, blocks shrink until the threads can share them evenly.
Grid grid_of(const Nest& nest, const Tiling& tiling);
// The tiling of a nest whose extents vary, with the numbers of one of its samples.
Tiling tiling_at(const Nest& sample, Tiling tiling);
// The threads that so many multiply-adds are worth.
Dim shares_of(const Dim& work, int threads);

inline constexpr int64_t kMaxRows = 16;
inline constexpr int64_t kMaxVectors = 8;

// `threads` is 1 for a nest inside another's work item.
Tiling fit_tiling(const Nest& nest, const Orientation& orientation, const TilingKnobs& knobs,
                  const Target& target, int threads);

}  // namespace autotune
