// Moves a dense array into the corner of one that is longer along one axis, so that it can grow in place.
#pragma once

#include <optional>

#include "model/steps.h"

namespace autotune::model {

class StateLayout {
 public:
  // The two differ in one axis at most.
  StateLayout(const Shape& shape, const Shape& capacity);

  // The step, with its tensors in that array moved. Nothing if a task's would then have no even strides.
  std::optional<Step> applied(Step step, ArrayId array) const;
  // Whether an offset in the longer array is sure to lie outside the corner.
  bool is_spare(const Expr& offset) const;

 private:
  Expr slab_at(const Expr& offset, const Expr& guard) const;
  Expr moved(const Expr& offset, const Expr& guard) const;
  void move_flat_accesses(Stage& stage, TensorId id) const;

  // The dense array is [slabs, rows, row], and the longer one [slabs, room, row].
  Dim slabs_ = 1;
  Dim rows_ = 1;
  Dim room_ = 1;
  Dim row_;
};

}  // namespace autotune::model
