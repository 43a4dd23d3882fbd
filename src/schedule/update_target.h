// Where an update of a flat tensor stores. It spells "nowhere" as an offset of -1, which hides how the
// offset moves with the axes.
#pragma once

#include "ir/compute.h"

namespace autotune {

struct UpdateTarget {
  Expr offset;
  Expr guard;
};

inline UpdateTarget update_target(const Expr& index) {
  if (index->op == Op::kSelect && constant_index(index->args[2]) == -1)
    return {index->args[1], index->args[0]};
  return {index, Expr::boolean(true)};
}

}  // namespace autotune
