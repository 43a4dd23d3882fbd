// The code of one tile: set up the accumulators, reduce, apply the tail, store.
#pragma once

#include <optional>

#include "ir/program.h"
#include "ir/traverse.h"
#include "schedule/long_sums.h"

namespace autotune {

struct ReduceLoop {
  Axis axis;
  Expr begin;  // within the axis; these two leave out the taps that fall on padding for the whole tile
  Expr end;
  int64_t unroll = 1;  // divides end - begin, unless it is the axis's whole extent or that varies
};

// Between the blocks of a reduction, a tile's accumulators wait in scratch memory.
struct Carry {
  TensorId buffer = 0;
  Expr offset;
  Expr is_first_block;
  Expr is_last_block;
  int64_t compensations = 0;  // how far on they lie, in a sum that has them
};

struct Lookahead {
  TensorId buffer = 0;
  int64_t elements_per_line = 1;
  Expr offset;  // in terms of the reduce axes
  int64_t elements_per_step = 0;
  // Where sizes vary: whether the block has so few rows that each must fetch more, and how much at most.
  Expr has_few_rows = Expr::boolean(false);
  int64_t most_per_step = 0;
};

// The expressions name the place within the tile by `row`, `column` and the `unrolled` axes.
struct TileRecipe {
  std::string name;
  Reduction reduction = Reduction::kSum;
  Expr start;  // of each reduction
  Expr body;
  Expr tail;
  Expr destination;
  std::string row;
  std::string column;
  std::vector<Axis> unrolled;
  std::vector<ReduceLoop> loops;     // outermost first
  std::optional<Axis> across_lanes;  // a reduce axis that runs along the vectors, inside all the loops
  int lanes = 1;
  int64_t vectors = 1;
  bool transposed = false;
  std::optional<TensorId> sliding;  // an operand whose vectors serve several unrolled taps
  Expr may_join;  // if set, a byte for each vector of a step: 1 if it may take `joined_dots` of the body
  std::optional<SumBlocks> sum_blocks;
  std::optional<Carry> carry;
  std::optional<Shortcut> shortcut;
  std::optional<Lookahead> lookahead;  // for the next panel
  std::vector<Lookahead> streams;      // for the stages around a fused one
  int64_t result_line = 0;  // the elements in a line of a result that the tile asks for as it starts; else 0

  // Those that may load.
  std::vector<Expr*> expressions();
  // Puts `change(load)` in place of each load of the reduction.
  void change_operands(const std::function<Expr(const Expr&)>& change);
};

// One case of the recipe: tiles of this size, whose coordinates are fixed or narrowed by `place`.
struct TileCase {
  int64_t rows = 1;
  int64_t columns = 1;
  Bindings place;
};

Block emit_tile(const TileRecipe& recipe, const TileCase& tile);

}  // namespace autotune
