// Joining a tile's stores that fill only part of a register or of memory: narrow integers, strided floats.
#pragma once

#include "ir/program.h"

namespace autotune {

// Takes stores to one buffer of that type, which may come in any order. Up to four vectors are quantised as
// one, so that they share their packs. Neighbours become one store, and so do those that fill each other's
// gaps.
Block join_partial_stores(Block block, DType dtype);

}  // namespace autotune
