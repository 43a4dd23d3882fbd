// Passing a value from the stage that makes it to the one that reads it, without memory. It serves the stages
// of one Compute (`inline_stages`) and the steps of a model (`model/merging.h`).
#pragma once

#include <optional>
#include <vector>

#include "ir/compute.h"
#include "ir/traverse.h"

namespace autotune {

// An access that meets each element of a dense array at exactly one point of a stage.
class OneToOne {
 public:
  // Nothing unless `offset` counts through the axes, in some order.
  static std::optional<OneToOne> of(const Expr& offset, std::vector<Axis> axes, const Dim& elements);

  // The point at which the access meets the element at this offset.
  Bindings point_at(const Expr& offset) const;

 private:
  std::vector<Axis> axes_;  // the outermost in memory first
};

// `reader` with `value` in place of its load `read`. The value is rounded or wrapped just as the store to an
// element of type `stored` would have done.
Expr forwarded(const Expr& reader, const Expr& read, const Expr& value, DType stored);

// Makes a temporary derived if its stage reads only constants and mentions no size.
void hoist_if_constant(Compute& compute, const Stage& stage);

// What a stage stores, in terms of its reduction's result.
Expr stored_value(const Stage& stage);

}  // namespace autotune
