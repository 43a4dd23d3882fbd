#include "model/steps.h"

#include <algorithm>

#include "ir/traverse.h"
#include "onnx/narrow_types.h"
#include "schedule/nest.h"
#include "support/hash.h"

namespace autotune::model {

Shape Port::array_shape() const { return graph::packed_shape(shape, type()); }

bool Step::is_elementwise_glue() const {
  return !task && !is_update() && compute.stages.size() == 1 && compute.stages[0].reduce.empty() &&
         compute.stages[0].tail == reduced() &&
         std::ranges::count_if(compute.tensors, [](const Tensor& t) { return t.placement.has_value(); }) == 1;
}

std::optional<Expr> Step::source_of_copy() const {
  if (!is_elementwise_glue()) return std::nullopt;
  const Expr& body = compute.stages[0].body;
  if (body->op != Op::kLoad || !is_true(body->guard()) ||
      compute.tensors[body->tensor()].dtype != compute.tensors[output()].dtype)
    return std::nullopt;
  return body;
}

uint64_t signature_of(const Step& step) {
  uint64_t hash = step.task ? hash_bytes(step.task->key) : 0;
  const auto add = [&](auto value) { hash = hash_combine(hash, static_cast<uint64_t>(value)); };
  const auto add_all = [&](const Dims& dims) {
    for (const Dim& dim : dims) add(dim.hash());
  };
  add(step.needs_plain_sums);
  add(step.is_pruned);
  for (const Tensor& tensor : step.compute.tensors) {
    add(tensor.dtype);
    add(tensor.role);
    add_all(tensor.shape);
    if (!tensor.placement) continue;
    add_all({tensor.placement->offset, tensor.placement->elements});
    add_all(tensor.placement->strides);
  }
  for (const Stage& stage : step.compute.stages) {
    add(stage.body->hash);
    add(stage.tail->hash);
    add(stage.reduction);
    for (const Expr& index : stage.indices) add(index->hash);
    add_all(extents_of(stage.reduce));
    if (!stage.is_update()) continue;
    add_all(extents_of(stage.spatial));
    add(stage.spatial.size());
    add_all(extents_of(stage.serial));
  }
  return hash;
}

Expr adopt_arrays(Step& step, const std::vector<Array>& arrays, const Expr& expr) {
  const auto tensor_for = [&](ArrayId id) {
    for (TensorId known = 0; known < std::ssize(step.arrays); ++known) {
      if (step.arrays[known] == id && !step.compute.tensors[known].placement) return known;
    }
    step.arrays.push_back(id);
    // Never as a constant, which the scheduler might pack ahead by indices that come only with the call.
    return step.compute.add(
        {"in" + std::to_string(step.arrays.size()), {arrays[id].elements}, Role::kInput, arrays[id].dtype});
  };
  return rewrite(expr, Op::kLoad, [&](const Expr& old) {
    return load(tensor_for(old->tensor()), old->indices(), old->guard(), old->fill());
  });
}

int length_of(const Expr& formula) {
  return operations_in(formula) + static_cast<int>(parts_of(formula, Op::kLoad).size());
}

}  // namespace autotune::model
