// The edges of an axis whose extent each call gives. Which tile is the last, how much of it is left and which
// tiles touch padding are then tested as the kernel runs, so that the interior still needs no guards.
#pragma once

#include "schedule/edges.h"

namespace autotune {

struct OpenEdge {
  Expr condition;  // where those of the earlier ones are false
  Block definitions;
  int64_t size = 1;
  TileRecipe recipe;
};

// The last one takes what is left. `axis` is the recipe's row or its column.
std::vector<OpenEdge> open_edges_of(const TiledAxis& axis, const TileRecipe& recipe);

}  // namespace autotune
