// A nest on its way to loops: what the passes of lower_nest.cpp hand on to each other.
#pragma once

#include "schedule/edges.h"
#include "schedule/streaming.h"
#include "schedule/tiling.h"
#include "support/arithmetic.h"

namespace autotune {

struct NestLowering {
  const Nest& nest;
  const Tiling& tiling;
  const Orientation& orientation;
  const Target& target;
  Program& program;  // gains buffers and setup kernels
  const std::vector<Stream>& streams;

  std::vector<TiledAxis> axes;
  Bindings split;  // the nest's axes in terms of those
  TileRecipe recipe;
  std::vector<Expr> ensured;  // by the bounds of the recipe's loops
  Block panel_packing;

  std::string local(const std::string& name) const { return nest.name + "/" + name; }
  Axis row_in_block() const {
    return {local("$row"), nest.is_open() ? std::min(tiling.row_block, tiling.row_tiles)
                                          : ceil_div(tiling.row_tiles, tiling.row_blocks)};
  }
  // Where extents vary, how many a call has.
  Expr rows_in_block() const { return variable(local("$rows"), {1, row_in_block().extent.fixed()}); }
  Axis reduce_block() const { return {local("$block"), tiling.reduce_blocks}; }
};

// Makes the recipe read copies that are laid out in the order of their use. In packing.cpp.
void pack_operands(NestLowering& lowering);

}  // namespace autotune
