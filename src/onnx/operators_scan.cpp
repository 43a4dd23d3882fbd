// Operators that go through an axis in order.

#include <algorithm>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

Indices moved_along(Indices indices, size_t axis, int64_t distance) {
  indices[axis] = indices[axis] + distance;
  return indices;
}

// Along the axis of the first result, each element is `next` of the one before, and the first of `start`.
FieldPtr scan_along(const Definition& op, size_t axis, bool backwards, const Expr& start,
                    const std::function<Expr(const Expr& before, const Indices& at)>& next) {
  Shape lines = op.shape();
  const Dim length = std::exchange(lines[axis], 1);
  return op.store.update({.shape = op.shape(), .name = op.node.name, .dtype = start->dtype()}, lines,
                         {length}, [&](const Field& results, Indices at, const Indices& step) {
                           at[axis] = backwards ? length - 1 - step[0] : step[0];
                           const Expr before =
                               at_or(results, moved_along(at, axis, backwards ? 1 : -1), start);
                           return FieldStore::Write{at, next(before, at)};
                         });
}

FieldPtr cumulated(const Definition& op, Reduction reduction, size_t axis) {
  const FieldPtr x = op.input(0);
  const DType dtype = arithmetic_type(x->dtype);
  const bool backwards = op.node.integer("reverse", 0) != 0;
  const bool adds = reduction == Reduction::kSum;
  // Only the negative zero keeps the sign of any zero that is added to it.
  FieldPtr totals =
      scan_along(op, axis, backwards, constant(adds ? -0.0 : 1, dtype),
                 [&](const Expr& total, const Indices& i) { return combine(reduction, total, x->at(i)); });
  if (op.node.integer("exclusive", 0) == 0) return totals;
  return derive({totals}, x->shape, [=](const Indices& i) {
    return at_or(*totals, moved_along(i, axis, backwards ? 1 : -1), constant(adds ? 0 : 1, dtype));
  });
}

// An axis that comes only with the call picks among the results for all axes.
OperatorRow::Define cumulative(Reduction reduction) {
  return [reduction](const Definition& op) {
    const int64_t rank = std::ssize(op.shape());
    require(rank > 0, "its input has no axis");
    require(op.input(1)->elements() == 1 && is_integer(op.input(1)->dtype), "its axis is not one integer");
    if (op.has_data(1))
      return op.yield(cumulated(op, reduction, positive_axis(op.data(1)->integer(0), rank)));
    const Expr axis = op.checked_rows(reshaped(op.input(1), {}), rank, "its axis")({});
    if (rank > 1) op.store.store_unless_view(*op.input(0));
    std::vector<FieldPtr> by_axis;
    for (int64_t a = 0; a < rank; ++a) by_axis.push_back(cumulated(op, reduction, a));
    op.yield([by_axis, axis, rank](const Indices& i) {
      Expr element = by_axis[0]->at(i);
      for (int64_t a = 1; a < rank; ++a) element = select(less(axis, a), element, by_axis[a]->at(i));
      return element;
    });
  };
}

// The sum is kept relative to the greatest element so far, as in an online softmax. Adding up logarithms
// instead would lose the late terms of a long axis.
void define_log_cumulative_sum_exp(const Definition& op) {
  const FieldPtr x = op.input(0);
  const DType dtype = arithmetic_type(x->dtype);
  const Expr lowest = identity_of(Reduction::kMax, dtype);
  op.store.store_unless_view(*x);
  const FieldPtr top = scan_along(op, op.axis(), false, lowest, [&](const Expr& before, const Indices& i) {
    return max(before, x->at(i));
  });
  const FieldPtr sum =
      scan_along(op, op.axis(), false, constant(0, dtype), [&](const Expr& before, const Indices& i) {
        // Equal infinities have no difference.
        const auto weight = [&](const Expr& a) {
          return select(equal(a, top->at(i)), constant(1, dtype), call(Function::kExp, a - top->at(i)));
        };
        return before * weight(at_or(*top, moved_along(i, op.axis(), -1), lowest)) + weight(x->at(i));
      });
  op.yield([top, sum](const Indices& i) { return top->at(i) + call(Function::kLog, sum->at(i)); });
}

void infer_log_cumulative_sum_exp(Inference& op) {
  op.settle_axis(0, op.rank(0));
  same_shape(op);
}

}  // namespace

OperatorRows scan_operators() {
  const std::string directions = "exclusive=0|1 reverse=0|1";
  return {
      {"CumSum", directions, same_shape, cumulative(Reduction::kSum), Takes::kNumbers},
      {"CumProd", directions, same_shape, cumulative(Reduction::kProduct), Takes::kNumbers},
      {"LogCumSumExp", "axis", infer_log_cumulative_sum_exp, define_log_cumulative_sum_exp, Takes::kFloats},
  };
}

}  // namespace autotune::graph
