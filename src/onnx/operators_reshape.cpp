// Operators that read a shape, or change nothing else.

#include <algorithm>
#include <utility>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

void infer_shape(Inference& op) {
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = op.node.integer(name, fallback);
    return axis < 0 ? axis + op.rank(0) : axis;
  };
  const Dims extents = part_of(op.shape(0), bound("start", 0), bound("end", INT64_MAX));
  op.yield_extents(extents, {std::ssize(extents)});
}

void infer_size(Inference& op) { op.yield_extents({count_of(op.shape(0))}, {}); }

void define_identity(const Definition& op) { op.yield(op.input(0)); }

// A value that has a shape is a plain tensor, which is always there.
void infer_has_element(Inference& op) {
  if (op.has(0) && (!op.value(0).shape || op.type(0) == ElementType())) throw Undecided{};
  op.yield_constant(Literal::of_ints({op.has(0) ? 1 : 0}, {}, DType::kBool));
}

// An extent that varies stands for itself. Where it is 0, ONNX would copy the input's instead. That is ruled
// out unless it gives the same, or is sure to be an error there.
void require_plain_extent(Inference& op, const Dims& target, size_t axis) {
  const Dim& extent = target[axis];
  if (extent.least() > 0) return;
  const std::string complaint =
      fmt::format("axis {} of its shape {} is not positive", axis, list_text(target));
  op.require_sizes(at_least(extent, 0), complaint);
  if (op.node.integer("allowzero", 0) != 0 || std::cmp_greater_equal(axis, op.rank(0))) return;
  const Dim copied = op.shape(0)[axis];
  Dims others = target;
  others.erase(others.begin() + static_cast<int64_t>(axis));
  if (copied == extent || std::ranges::all_of(others, [](const Dim& other) { return other.least() > 0; }))
    return;
  op.require_sizes(any_of({at_least(extent, 1), equal(copied, 0)}), complaint);
}

// Without the open extents that both have, which may be 0.
std::pair<Dim, Dim> counts_apart(Dims a, const Dims& b) {
  Dims rest;
  for (const Dim& extent : b) {
    const auto same = extent.is_fixed() ? a.end() : std::ranges::find(a, extent);
    if (same == a.end())
      rest.push_back(extent);
    else
      a.erase(same);
  }
  return {count_of(a), count_of(rest)};
}

void infer_reshape(Inference& op) {
  const Dims target = op.dims(1);
  Dims shape = target;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && op.node.integer("allowzero", 0) == 0)
      shape[i] = op.shape(0, static_cast<int64_t>(i) + 1)[i];
    if (!target[i].is_fixed()) require_plain_extent(op, target, i);
  }
  if (const auto rest = std::ranges::find(shape, Dim(-1)); rest != shape.end()) {
    *rest = 1;
    const auto [given, taken] = counts_apart(op.shape(0), shape);
    *rest = taken == 0 ? given : given / taken;
  }
  // A full target brings shapes back after an unknown operator.
  if (op.value(0).shape && count_of(shape) != count_of(op.shape(0))) {
    op.require_sizes(
        equal(count_of(shape), count_of(op.shape(0))),
        fmt::format("the shape {} cannot be reshaped to {}", list_text(op.shape(0)), list_text(target)));
  }
  op.yield_reshaped(shape);
}

void infer_flatten(Inference& op) {
  const Dims shape = op.shape(0);
  int64_t axis = op.node.integer("axis", 1);
  if (axis != op.rank(0)) axis = positive_axis(axis, op.rank(0));
  op.yield_reshaped({count_of(part_of(shape, 0, axis)), count_of(part_of(shape, axis))});
}

void infer_squeeze(Inference& op) {
  constexpr int64_t kGone = -1;
  Dims shape = op.shape(0);
  const Ints axes = op.has(1) ? positive_axes(op.ints(1), op.rank(0)) : Ints{};
  for (const int64_t axis : axes) {
    op.require_equal(shape[axis], 1,
                     fmt::format("axis {} has the extent {}, so it cannot be squeezed", axis, shape[axis]));
    shape[axis] = kGone;
  }
  for (const Dim& extent : shape) {
    if (axes.empty() && extent != 1 && !is_false(equal(extent, 1)))
      throw NeedsFixedSize(
          fmt::format("it names no axes, so it drops the extent {} only where that is 1", extent));
  }
  std::erase(shape, axes.empty() ? 1 : kGone);
  op.yield_reshaped(shape);
}

void infer_unsqueeze(Inference& op) {
  Dims shape = op.shape(0);
  Ints axes = positive_axes(op.ints(1), op.rank(0) + op.data(1).size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  op.yield_reshaped(shape);
}

void define_reshape(const Definition& op) { op.yield(reshaped(op.input(0), op.shape())); }

}  // namespace

OperatorRows reshape_operators() {
  return {
      {"Shape", "end start", infer_shape},
      {"Size", "", infer_size},
      {"Identity", "", same_shape, define_identity},
      {"OptionalGetElement", "", same_shape, define_identity},
      {"OptionalHasElement", "", infer_has_element},
      {"Reshape", "allowzero", infer_reshape, define_reshape},
      {"Flatten", "axis", infer_flatten, define_reshape},
      {"Squeeze", "", infer_squeeze, define_reshape},
      {"Unsqueeze", "", infer_unsqueeze, define_reshape},
  };
}

}  // namespace autotune::graph
