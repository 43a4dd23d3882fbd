// Pools and a normalisation by the p-norm.

#include "onnx/operators.h"
#include "onnx/window.h"
#include "ops/power.h"

namespace autotune::graph {
namespace {

// A norm is the product of the two, which may overflow where neither does.
struct ScaledNorms {
  FieldPtr scale;
  Field::Element of_scaled;
};

// The terms are first divided by the largest, or their powers would overflow or vanish long before the norm.
ScaledNorms scaled_norms(const Definition& op, const Shape& shape, const Shape& steps,
                         const FieldStore::Term& term) {
  const double p = real(op.node.integer("p", 2));
  require(p >= 1, "its p is {}", p);
  count_of(shape + steps);
  op.store.store_unless_view(*op.input(0));
  const FieldPtr top = op.store.reduce(
      op.node.name, shape, steps, Reduction::kMax,
      [&](const Indices& place, const Indices& step) { return call(Function::kAbs, term(place, step)); });
  const FieldPtr scale = derive({top}, shape, [top](const Indices& i) {
    return select(all_of({less(0.0, top->at(i)), less(top->at(i), kInfinity)}), top->at(i), 1.0);
  });
  op.store.store(*scale);
  const FieldPtr sum = op.store.reduce(
      op.node.name, shape, steps, Reduction::kSum, [&](const Indices& place, const Indices& step) {
        return power(call(Function::kAbs, term(place, step)) / scale->at(place), constant(p, scale->dtype));
      });
  return {scale, [sum, p](const Indices& i) { return power(sum->at(i), constant(1 / p, sum->dtype)); }};
}

// The axes become ones.
ScaledNorms norms_along(const Definition& op, const Ints& axes) {
  const FieldPtr x = op.input(0);
  Shape shape = x->shape, steps;
  for (const int64_t axis : axes) steps.push_back(max(std::exchange(shape[axis], 1), Dim(1)));
  return scaled_norms(op, shape, steps, [&](Indices place, const Indices& step) {
    for (size_t d = 0; d < axes.size(); ++d) place[axes[d]] = step[d];
    return at_or(*x, place, constant(0, x->dtype));
  });
}

void yield_norms(const Definition& op, const ScaledNorms& norms) {
  op.yield([norms](const Indices& i) { return norms.scale->at(i) * norms.of_scaled(i); });
}

void define_lp_pool(const Definition& op) {
  const FieldPtr x = op.input(0);
  const Window window = window_of(op);
  yield_norms(op,
              scaled_norms(op, op.shape(), kernel_of(window), [&](const Indices& place, const Indices& tap) {
                return at_or(*x, under_window(window, place, tap), constant(0, x->dtype));
              }));
}

void define_global_lp_pool(const Definition& op) {
  yield_norms(op, norms_along(op, part_of(all_axes(std::ssize(op.shape())), 2)));
}

void infer_lp_normalization(Inference& op) {
  op.settle_axis(-1, op.rank(0));
  same_shape(op);
}

// Zeros stay zeros. Any other scaled norm is at least 1.
void define_lp_normalization(const Definition& op) {
  const ScaledNorms norms = norms_along(op, {op.node.integer("axis")});
  const FieldPtr divisor = derive({norms.scale}, norms.scale->shape,
                                  [norms](const Indices& i) { return max(norms.of_scaled(i), 1.0); });
  op.store.store(*divisor);
  op.yield([x = op.input(0), scale = norms.scale, divisor](const Indices& i) {
    return x->at(i) / broadcast_at(*scale, i) / broadcast_at(*divisor, i);
  });
}

}  // namespace

OperatorRows lp_operators() {
  using enum Takes;
  return {
      {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides",
       [](Inference& op) { op.yield(pooled(op)); }, define_lp_pool, kFloats},
      {"GlobalLpPool", "p", infer_global_pool, define_global_lp_pool, kFloats},
      {"LpNormalization", "axis p=1|2", infer_lp_normalization, define_lp_normalization, kFloats},
  };
}

}  // namespace autotune::graph
