// A matrix product on tensor cores, and its tiling.
//
// A block stages tiles of both operands in shared memory, several ahead. Each of its warps keeps a part of
// the result in registers, and adds to it with mma instructions.
#pragma once

#include <algorithm>

#include "ir/math_mode.h"
#include "schedule/gpu/fragments.h"
#include "schedule/gpu/matrix.h"
#include "schedule/long_sums.h"

namespace autotune {

struct TensorProduct {
  // How an operand gets from global to shared memory.
  struct Route {
    DType source = DType::kFloat16;  // of what is read: the tensor, or its packed copy
    bool along_depth = true;         // the vectors, and with them the rows of its SharedTile
    int lanes = 1;                   // of one aligned load
    bool is_async = false;           // by cp.async; otherwise through registers, which may convert or gather
    bool threads_follow_lines = false;  // of a gather whose memory runs that way
    double sector_use = 1;              // the share of each 32 bytes that a warp's loads want
    int conditions = 0;                 // that guard a load, such as those of padding
  };

  MatrixProduct matrix;
  Math math = Math::kFloat16;
  DType staged = DType::kFloat16;  // TF32 is held in float32s, and bytes in words
  const DotInstruction* of_bytes =
      nullptr;                  // the mma, whose left operand is the rows. `math` is then float32
  std::array<Route, 2> routes;  // by side

  int64_t slice() const { return kSliceBytes / size_of(staged); }
  bool has_async_copies() const { return std::ranges::any_of(routes, &Route::is_async); }
  bool moves_whole_chunks() const {
    return std::ranges::all_of(
        routes, [](const Route& route) { return route.lanes * size_of(route.source) == kChunkBytes; });
  }
  // The elements that a thread copies at once.
  int copy_lanes(size_t side) const {
    return routes[side].is_async ? routes[side].lanes : static_cast<int>(kChunkBytes / size_of(staged));
  }
};

// Nothing unless this card has tensor cores for the operands' type, or for one that `math` lets them have.
std::optional<TensorProduct> as_tensor_product(const MatrixProduct& matrix,
                                               const std::vector<Tensor>& buffers, Math math,
                                               const Target& target);

// All but the stages are powers of two. Arrays are by side.
struct TensorKnobs {
  std::array<int64_t, 2> per_warp = {kFragmentLines, kFragmentLines};
  std::array<int64_t, 2> warps = {1, 1};
  int64_t depth = 32;  // of one staged tile
  int64_t stages = 2;
  bool unrolled = false;  // the main loop has a round for each stage, so that every slot is a constant
  int64_t group = 1;      // rows of blocks that cross the columns together, and so share the L2
  int64_t split = 1;      // blocks that share one tile's reduction
};

// The knobs cut to what fits, and what follows from them. `group` becomes a divisor of the rows of blocks,
// in every call.
struct TensorTiling : TensorKnobs {
  struct Side {
    SharedTile tile;
    int64_t ahead = 1;   // of the tile that is being multiplied, in tiles
    int64_t slots = 1;   // for tiles in shared memory
    int64_t copies = 1;  // by each thread, for one tile
    int64_t loads = 1;   // that those take
  };

  std::array<Side, 2> sides;
  int64_t most_steps = 1;  // of its grids
  int64_t run = 2;         // neighbouring columns whose sums one thread holds
  std::optional<SumBlocks> sum_blocks;
  LaunchNeeds launch;

  int64_t sums() const { return per_warp[kRowSide] * per_warp[kColumnSide] / kWarpThreads; }  // of a thread
  int64_t rounds_in_loop() const { return unrolled ? std::min(stages, most_steps) : 1; }
  template <class Count>
  ProductGrid<Count> grid(const ProductShape<Count>& shape) const {
    return {shape, {sides[kRowSide].tile.lines, sides[kColumnSide].tile.lines}, depth, split};
  }
};

TensorTiling fit_tensor(const Nest& nest, const TensorProduct& product, const TensorKnobs& knobs,
                        const GpuLimits& gpu);

// In tensor_estimate.cpp.
Seconds estimate_tensor(const Nest& nest, const TensorProduct& product, const TensorTiling& tiling,
                        const GpuLimits& gpu);

// In lower_tensor.cpp.
void lower_tensor(const Nest& nest, const TensorProduct& product, const TensorTiling& tiling,
                  const GpuLimits& gpu, Program& program);

}  // namespace autotune
