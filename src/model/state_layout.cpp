#include "model/state_layout.h"

#include <algorithm>

#include "model/affine.h"
#include "schedule/update_target.h"

namespace autotune::model {

StateLayout::StateLayout(const Shape& shape, const Shape& capacity) : row_(product_of(shape)) {
  const int64_t axis = std::ranges::mismatch(shape, capacity).in1 - shape.begin();
  if (axis == std::ssize(shape)) return;
  slabs_ = product_of(graph::part_of(shape, 0, axis));
  rows_ = shape[axis];
  room_ = capacity[axis];
  row_ = product_of(graph::part_of(shape, axis + 1));
}

std::optional<Step> StateLayout::applied(Step step, ArrayId array) const {
  const Dim elements = slabs_ * room_ * row_;
  for (TensorId id = 0; id < std::ssize(step.arrays) && rows_ != room_; ++id) {
    if (step.arrays[id] != array) continue;
    Tensor& tensor = step.compute.tensors[id];
    if (tensor.placement) {
      const std::vector<Axis> axes = axes_for(tensor.shape, "t");
      const Expr offset = tensor.placement->offset_of(indices_of(axes));
      tensor.placement = placement_of(moved(offset, Expr::boolean(true)), axes, elements);
      if (!tensor.placement) return std::nullopt;
    } else {
      tensor.shape = {elements};
      for (Stage& stage : step.compute.stages) move_flat_accesses(stage, id);
    }
  }
  return step;
}

bool StateLayout::is_spare(const Expr& offset) const {
  return rows_ != room_ && is_true(at_least(offset % (room_ * row_), rows_ * row_));
}

// A row that comes from data has no range that spares the division, but then a guard keeps it in its slab.
Expr StateLayout::slab_at(const Expr& offset, const Expr& guard) const {
  const Dim slab = rows_ * row_;
  const std::vector<Expr> conditions = conjuncts(guard);
  for (const Expr& condition : conditions) {
    if (condition->op != Op::kNonNegative) continue;
    const Expr row = Expr(rows_ - 1) - condition->args[0], rest = offset - row * row_,
               is_not_before = at_least(row, 0);
    if ((is_true(is_not_before) || std::ranges::count(conditions, is_not_before) > 0) &&
        is_true(less(rest % slab, row_)))
      return rest / slab;
  }
  return offset / slab;
}

Expr StateLayout::moved(const Expr& offset, const Expr& guard) const {
  return slabs_ == 1 ? offset : offset + slab_at(offset, guard) * ((room_ - rows_) * row_);
}

void StateLayout::move_flat_accesses(Stage& stage, TensorId id) const {
  const auto moved_load = [&](const Expr& old) {
    return old->tensor() == id ? load(id, {moved(old->offset(), old->guard())}, old->guard(), old->fill())
                               : old;
  };
  stage.body = rewrite(stage.body, Op::kLoad, moved_load);
  stage.tail = rewrite(stage.tail, Op::kLoad, moved_load);
  if (!stage.is_update()) return;
  stage.indices[0] = rewrite(stage.indices[0], Op::kLoad, moved_load);
  if (stage.output != id) return;
  const auto [offset, guard] = update_target(stage.indices[0]);
  stage.indices[0] = select(guard, moved(offset, guard), -1);
}

}  // namespace autotune::model
