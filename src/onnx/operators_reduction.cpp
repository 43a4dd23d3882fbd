// Operators that sum or search along whole axes.

#include <algorithm>
#include <cmath>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

Dims reduced_dims(const Dims& shape, const Ints& axes, bool keep_dims) {
  Dims result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end())
      result.push_back(shape[axis]);
    else if (keep_dims)
      result.push_back(1);
  }
  return result;
}

void infer_reduce(Inference& op) {
  Ints axes = op.has(1) ? positive_axes(op.ints(1), op.rank(0)) : Ints{};
  if (axes.empty() && op.node.integer("noop_with_empty_axes", 0) == 0) axes = all_axes(op.rank(0));
  std::ranges::sort(axes);
  op.node.attributes.erase("noop_with_empty_axes");
  op.set("axes", axes);
  op.keep_inputs(1);
  op.yield(reduced_dims(op.shape(0), axes, op.settle_integer("keepdims", 1) != 0));
}

// The one term whose reduction is that of no terms.
Expr neutral_term(ReduceKind kind, DType dtype) {
  switch (kind) {
    case ReduceKind::kMax:
    case ReduceKind::kLogSumExp: return identity_of(Reduction::kMax, dtype);
    case ReduceKind::kMin: return identity_of(Reduction::kMin, dtype);
    case ReduceKind::kProd: return constant(1, dtype);
    case ReduceKind::kMean: return constant(std::nan(""), dtype);
    default: return constant(0, dtype);
  }
}

OperatorRow reduction_row(std::string_view name, ReduceKind kind, Takes takes = Takes::kNumbers) {
  const auto definition = [kind](const Definition& op) {
    op.yield(reshaped(reduce_axes(op, kind, op.input(0), op.node.ints("axes")), op.shape()));
  };
  return {name, "keepdims noop_with_empty_axes", infer_reduce, definition, takes};
}

void infer_arg_reduce(Inference& op) {
  const int64_t axis = op.settle_axis(0, op.rank(0));
  op.yield(reduced_dims(op.shape(0), {axis}, op.settle_integer("keepdims", 1) != 0), DType::kInt64);
}

// A NaN is the extreme, as in NumPy.
OperatorRow::Define position_of_extreme(ReduceKind kind) {
  return [kind](const Definition& op) {
    const FieldPtr x = op.input(0);
    const size_t axis = op.axis();
    const int64_t extent = x->shape[axis];
    require(extent > 0, "its axis is empty");
    op.store.store_unless_view(*x);
    const FieldPtr top = reduce_axes(op, kind, x, {op.node.integer("axis")});
    const Reduction pick = op.node.integer("select_last_index", 0) != 0 ? Reduction::kMax : Reduction::kMin;
    const DType counter = extent <= INT32_MAX ? DType::kInt32 : DType::kInt64;
    const FieldPtr position =
        op.store.reduce(op.node.name, top->shape, {extent}, pick, [&](Indices place, const Indices& step) {
          const Expr extreme = top->at(place);
          place[axis] = step[0];
          const Expr value = x->at(place);
          return select(any_of({equal(value, extreme), logical_not(equal(value, value))}),
                        cast(step[0], counter), identity_of(pick, counter));
        });
    op.yield(reshaped(position, op.shape()));
  };
}

// Each result is a sum of its own, which is too slow for any but constants.
void define_cumulative_sum(const Definition& op) {
  const FieldPtr x = op.input(0);
  require(op.data(1)->size() == 1, "its axis is not a single element");
  const int64_t axis = positive_axis(op.data(1)->integer(0), std::ssize(x->shape));
  const int64_t gap = op.node.integer("exclusive", 0) != 0 ? 1 : 0;
  const int64_t direction = op.node.integer("reverse", 0) != 0 ? 1 : -1;
  op.yield(op.store.reduce(op.node.name, x->shape, {x->shape[axis]}, Reduction::kSum,
                           [&](Indices place, const Indices& step) {
                             place[axis] = place[axis] + (step[0] + gap) * direction;
                             return at_or(*x, place, constant(0, x->dtype));
                           }));
}

void infer_loss(Inference& op) {
  op.yield(op.settle_text("reduction", "mean") == "none" ? op.shape(1) : Dims{});
  op.yield(op.shape(0));
}

}  // namespace

FieldPtr reduce_axes(const Definition& op, ReduceKind kind, FieldPtr x, const Ints& axes) {
  const DType dtype = arithmetic_type(x->dtype);
  const Shape shape = fixed(reduced_dims(dims_of(x->shape), axes, true));
  if (x->elements() == 0) x = uniform(x->name, shape, dtype, neutral_term(kind, dtype));
  return op.run(compute_of(ReduceSpec{kind, x->shape, axes, dtype}), {x}, shape);
}

OperatorRows reduction_operators() {
  const std::string of_search = "axis keepdims select_last_index";
  const std::string of_loss = "ignore_index reduction=none|sum|mean";
  return {
      reduction_row("ReduceSum", ReduceKind::kSum),
      reduction_row("ReduceProd", ReduceKind::kProd),
      reduction_row("ReduceMin", ReduceKind::kMin, Takes::kAny),
      reduction_row("ReduceMax", ReduceKind::kMax, Takes::kAny),
      reduction_row("ReduceMean", ReduceKind::kMean),
      reduction_row("ReduceSumSquare", ReduceKind::kSumSquare),
      reduction_row("ReduceL1", ReduceKind::kL1),
      reduction_row("ReduceL2", ReduceKind::kL2),
      reduction_row("ReduceLogSum", ReduceKind::kLogSum),
      reduction_row("ReduceLogSumExp", ReduceKind::kLogSumExp),
      {"ArgMax", of_search, infer_arg_reduce, position_of_extreme(ReduceKind::kMax), Takes::kNumbers},
      {"ArgMin", of_search, infer_arg_reduce, position_of_extreme(ReduceKind::kMin), Takes::kNumbers},
      {"CumSum", "exclusive reverse", same_shape, define_cumulative_sum, Takes::kNumbers, {0, 1}},
      {"CumProd", "exclusive reverse", same_shape},
      {"LogCumSumExp", "axis", same_shape},
      {"Det", "", [](Inference& op) { op.yield(part_of(op.shape(0, 2), 0, op.rank(0) - 2)); }},
      {"NegativeLogLikelihoodLoss", of_loss, infer_loss},
      {"SoftmaxCrossEntropyLoss", of_loss, infer_loss},
  };
}

}  // namespace autotune::graph
