// Keeping bounds checks out of inner loops: padding becomes loop bounds, or tiles with code of their own.
#pragma once

#include "schedule/register_tile.h"

namespace autotune {

// Where a guard decides a tap for the whole tile, and a skipped tap adds nothing, narrows the
// recipe's loops. Returns the conditions that hold within them.
std::vector<Expr> skip_padded_taps(TileRecipe& recipe);

// An axis cut into tiles. `coordinate` numbers them and `within` names the place in one.
struct TiledAxis {
  Axis coordinate;
  Axis within;
  Dim extent = 1;

  Expr position() const { return coordinate.index() * within.extent + within.index(); }
};

// Consecutive tiles that share their code.
struct Segment {
  Range tiles;
  int64_t size = 1;
};

// The interior, which needs no guards, and the tiles before and after it.
std::vector<Segment> segments_of(const TiledAxis& axis, const TileRecipe& recipe);

}  // namespace autotune
