#include "ir/compute.h"

#include <algorithm>

#include "ir/contraction.h"
#include "ir/node.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace autotune {

Expr Placement::offset_of(const std::vector<Expr>& indices) const {
  Expr sum = offset;
  for (size_t d = 0; d < strides.size(); ++d) sum = sum + indices.at(d) * strides[d];
  return sum;
}

Dims Tensor::strides() const {
  Dims strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

Expr Tensor::offset(const std::vector<Expr>& indices) const {
  expect(indices.size() == shape.size(), "a tensor takes one index for each dimension");
  Expr offset = 0;
  for (size_t d = 0; d < shape.size(); ++d) offset = offset * shape[d] + indices[d];
  return offset;
}

Expr Tensor::contains(const std::vector<Expr>& indices) const {
  expect(indices.size() == shape.size(), "a tensor takes one index for each dimension");
  std::vector<Expr> conditions;
  for (size_t d = 0; d < shape.size(); ++d) {
    conditions.push_back(at_least(indices[d], 0));
    conditions.push_back(less(indices[d], shape[d]));
  }
  return all_of(conditions);
}

Dim volume(const std::vector<Axis>& axes) {
  Dim points = 1;
  for (const Axis& axis : axes) points *= axis.extent;
  return points;
}

Dims extents_of(const std::vector<Axis>& axes) {
  Dims extents;
  for (const Axis& axis : axes) extents.push_back(axis.extent);
  return extents;
}

std::vector<Expr> indices_of(const std::vector<Axis>& axes) {
  std::vector<Expr> indices;
  for (const Axis& axis : axes) indices.push_back(axis.index());
  return indices;
}

Expr linearize(const std::vector<Expr>& indices, const std::vector<Axis>& axes) {
  return Tensor{.shape = extents_of(axes)}.offset(indices);
}

std::vector<Expr> delinearize(const Expr& position, const std::vector<Axis>& axes) {
  std::vector<Expr> indices(axes.size());
  Expr rest = position;
  // No range would show that a remainder behind axes of 1 changes nothing, where sizes vary.
  size_t first = 0;
  while (position->is_open && first + 1 < axes.size() && axes[first].extent == 1) indices[first++] = 0;
  for (size_t d = axes.size(); d-- > first;) {
    // With an empty axis there are no points, and any indices will do.
    const Dim extent = axes[d].extent.most() < 1 ? 1 : axes[d].extent;
    indices[d] = d == first ? rest : rest % extent;
    if (d > first) rest = rest / extent;
  }
  return indices;
}

Expr reduced(DType dtype) { return value_variable("$reduced", dtype); }

Expr apply_tail(const Expr& tail, const Expr& value) { return substitute(tail, {{reduced()->name, value}}); }

bool Stage::is_contraction() const { return autotune::is_contraction(reduce, reduction, body); }

std::vector<Expr> Stage::loads() const {
  std::vector<Expr> loads = parts_of(body, Op::kLoad);
  const auto add = [&](const Expr& expr) {
    for (const Expr& load : parts_of(expr, Op::kLoad)) {
      if (std::ranges::find(loads, load) == loads.end()) loads.push_back(load);
    }
  };
  add(tail);
  if (is_update()) std::ranges::for_each(indices, add);
  if (shortcut)
    std::ranges::for_each(std::array{shortcut->supply, shortcut->demand, shortcut->correction}, add);
  return loads;
}

void Stage::change_expressions(const std::function<Expr(const Expr&)>& change) {
  for (Expr& index : indices) index = change(index);
  body = change(body);
  tail = change(tail);
  if (!shortcut) return;
  for (Expr* expr : shortcut->expressions()) *expr = change(*expr);
}

Range Tensor::range() const {
  return values.value_or(
      Range{identity_of(Reduction::kMax, dtype)->integer, identity_of(Reduction::kMin, dtype)->integer});
}

TensorId Compute::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

Expr Compute::at(TensorId tensor, const std::vector<Expr>& indices, const Expr& fill,
                 const Expr& when) const {
  return load(tensor, indices, all_of({tensors[tensor].contains(indices), when}),
              of_one_type(fill, value_variable("$element", tensors[tensor].dtype)).first);
}

}  // namespace autotune
