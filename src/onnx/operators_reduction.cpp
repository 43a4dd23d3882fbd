// Operators that sum or search along whole axes.

#include <algorithm>
#include <cmath>

#include "onnx/open_extents.h"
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
    const FieldPtr result = reshaped(reduce_axes(op, kind, op.input(0), op.node.ints("axes")), op.shape());
    Dims reduced;
    for (const int64_t axis : op.node.ints("axes")) reduced.push_back(op.input(0)->shape[axis]);
    if (!op.node.has(kAsOnnxRuntime) || count_of(reduced).least() > 0) return op.yield(result);
    op.yield([result, terms = count_of(reduced)](const Indices& i) {
      return select(less(0, terms), result->at(i), constant(0, result->dtype));
    });
  };
  return {name, "keepdims noop_with_empty_axes", infer_reduce, definition, takes};
}

void infer_arg_reduce(Inference& op) {
  const int64_t axis = op.settle_axis(0, op.rank(0));
  op.yield(reduced_dims(op.shape(0), {axis}, op.settle_integer("keepdims", 1) != 0), DType::kInt64);
  require_elements(op, op.shape(0), "its axis is empty");
}

OperatorRow::Define arg_reduce(ReduceKind kind) {
  return [kind](const Definition& op) {
    const bool last = op.node.integer("select_last_index", 0) != 0;
    op.yield(reshaped(position_of_extreme(op, kind, op.input(0), op.node.integer("axis"), last), op.shape()));
  };
}

// One step of Gaussian elimination with partial pivoting. It returns what is left of each matrix, and gives
// `factor` the pivot, with the sign of the exchange of rows.
FieldPtr eliminate_first_column(const Definition& op, const FieldPtr& a, Field::Element& factor) {
  const int64_t rank = std::ssize(a->shape) - 2, size = a->shape.back().fixed();
  const Shape batch = part_of(a->shape, 0, rank);
  op.store.store_unless_view(*a);
  const FieldPtr column = derive({a}, batch + Shape{size}, [a](const Indices& i) {
    return call(Function::kAbs, a->at(i + Indices{0}));
  });
  const auto pivot_row =
      [size, best = position_of_extreme(op, ReduceKind::kMax, column, rank, false)](const Indices& matrix) {
        return to_index(best->at(matrix + Indices{0}), {0, size - 1});
      };
  factor = [=](const Indices& matrix) {
    const Expr pivot = a->at(matrix + Indices{pivot_row(matrix), 0});
    return select(less(pivot_row(matrix), 1), pivot, -pivot);
  };
  return derive({a}, batch + Shape{size - 1, size - 1}, [=](const Indices& i) {
    const Indices matrix = part_of(i, 0, rank);
    const auto at = [&](const Expr& row, const Expr& across) { return a->at(matrix + Indices{row, across}); };
    const Expr top = pivot_row(matrix), row = select(equal(i[rank] + 1, top), 0, i[rank] + 1);
    return at(row, i.back() + 1) -
           select(equal(at(top, 0), 0), 0, at(row, 0) / at(top, 0)) * at(top, i.back() + 1);
  });
}

// Each column takes a few kernels of its own.
void define_determinant(const Definition& op) {
  constexpr int64_t kLargestMatrix = 64;
  FieldPtr rest = converted(op.input(0), arithmetic_type(op.dtype()));
  const int64_t size = rest->shape.back().fixed();
  require(rest->shape[op.shape().size()].fixed() == size, "its matrices are not square");
  require(size <= kLargestMatrix, "its matrices have {} rows, and the most is {}", size, kLargestMatrix);
  FieldPtr product = uniform(op.node.name, op.shape(), rest->dtype, constant(1, rest->dtype));
  for (int64_t left = size; left > 0; --left) {
    Field::Element factor = [rest](const Indices& i) { return rest->at(i + Indices{0, 0}); };
    if (left > 1) rest = eliminate_first_column(op, rest, factor);
    product = derive({product}, op.shape(),
                     [product, factor](const Indices& i) { return product->at(i) * factor(i); });
    op.store.store(*product);
  }
  op.yield(product);
}

void infer_loss(Inference& op) {
  op.yield(op.settle_text("reduction", "mean") == "none" ? op.shape(1) : Dims{});
  op.yield(op.shape(0));
}

}  // namespace

FieldPtr reduce_axes(const Definition& op, ReduceKind kind, FieldPtr x, const Ints& axes) {
  const DType dtype = arithmetic_type(x->dtype);
  const Shape shape = reduced_dims(x->shape, axes, true);
  if (x->elements() == 0) x = uniform(x->name, shape, dtype, neutral_term(kind, dtype));
  return op.run(compute_of(ReduceSpec{kind, x->shape, axes, dtype}), {x}, shape);
}

FieldPtr position_of_extreme(const Definition& op, ReduceKind kind, const FieldPtr& x, int64_t axis,
                             bool last) {
  const Dim extent = x->shape[axis];
  op.store.store_unless_view(*x);
  const FieldPtr top = reduce_axes(op, kind, x, {axis});
  const Reduction pick = last ? Reduction::kMax : Reduction::kMin;
  const DType dtype = extent.most() <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  return op.store.reduce(op.node.name, top->shape, {extent}, pick, [&](Indices place, const Indices& step) {
    const Expr extreme = top->at(place);
    place[axis] = step[0];
    const Expr value = x->at(place);
    return select(any_of({equal(value, extreme), logical_not(equal(value, value))}), cast(step[0], dtype),
                  identity_of(pick, dtype));
  });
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
      {"ArgMax", of_search, infer_arg_reduce, arg_reduce(ReduceKind::kMax), Takes::kNumbers},
      {"ArgMin", of_search, infer_arg_reduce, arg_reduce(ReduceKind::kMin), Takes::kNumbers},
      {"Det", "", [](Inference& op) { op.yield(part_of(op.shape(0, 2), 0, op.rank(0) - 2)); },
       define_determinant, Takes::kFloats},
      {"NegativeLogLikelihoodLoss", of_loss, infer_loss},
      {"SoftmaxCrossEntropyLoss", of_loss, infer_loss},
  };
}

}  // namespace autotune::graph
