// The reductions that no task covers, as they give positions or statistics. They run untuned.
#include <algorithm>

#include "model/affine.h"
#include "model/rule.h"
#include "ops/power.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune::model {
namespace {

constexpr int64_t kMostPositions = 1 << 24;  // that a float counts exactly

FieldPtr stored_input(const Call& call) {
  if (call.input(0)->elements() == 0) throw InputError("its input is empty");
  call.builder.store_unless_view(*call.input(0));
  return call.input(0);
}

// Over the dimensions from `first` up to `end`, which the result keeps as ones.
FieldPtr reduce_run(const Call& call, size_t first, size_t end, Reduction reduction,
                    const std::function<Expr(const Indices&)>& term) {
  Shape shape = call.input(0)->shape;
  Shape steps;
  for (size_t d = first; d < end; ++d) steps.push_back(std::exchange(shape[d], 1));
  return call.builder.reduce(call.node.name, shape, steps, reduction,
                             [&](Indices place, const Indices& step) {
                               std::ranges::copy(step, place.begin() + static_cast<ptrdiff_t>(first));
                               return term(place);
                             });
}

void position_of_extreme(const Call& call) {
  const FieldPtr x = stored_input(call);
  const size_t axis = call.axis();
  if (x->shape[axis] > kMostPositions) throw InputError("its axis has more than 16,777,216 places");
  const double sign = call.node.is("ArgMax") ? 1 : -1;
  const FieldPtr top =
      reduce_run(call, axis, axis + 1, Reduction::kMax, [&](const Indices& i) { return sign * x->at(i); });
  const Reduction pick = call.node.integer("select_last_index", 0) != 0 ? Reduction::kMax : Reduction::kMin;
  const FieldPtr position = reduce_run(call, axis, axis + 1, pick, [&](const Indices& i) {
    return select(less(sign * x->at(i), broadcast_at(*top, i)), identity_of(pick, DType::kFloat32), i[axis]);
  });
  call.yield(reshaped(position, call.shape()));
}

void layer_norm(const Call& call) {
  const FieldPtr x = stored_input(call);
  const size_t rank = x->shape.size();
  double share = 1;
  for (size_t d = call.axis(); d < rank; ++d) share /= static_cast<double>(x->shape[d]);
  const FieldPtr mean = reduce_run(call, call.axis(), rank, Reduction::kSum, [&](const Indices& i) {
    return call.node.is("LayerNormalization") ? x->at(i) * share : 0.0;
  });
  const auto centred = [x, mean](const Indices& i) { return x->at(i) - broadcast_at(*mean, i); };
  const FieldPtr variance = reduce_run(call, call.axis(), rank, Reduction::kSum,
                                       [&](const Indices& i) { return centred(i) * centred(i) * share; });
  const auto gain = [variance, epsilon = call.node.real("epsilon")](const Indices& i) {
    return rsqrt(broadcast_at(*variance, i) + epsilon);
  };
  call.yield([centred, gain, scale = call.input(1), bias = call.input(2)](const Indices& i) {
    return centred(i) * gain(i) * broadcast_at(*scale, i) + (bias != nullptr ? broadcast_at(*bias, i) : 0.0);
  });
  call.yield(mean, 1);
  call.yield(gain, 2);
}

void max_pool(const Call& call) {
  const FieldPtr x = stored_input(call);
  if (x->elements() > kMostPositions) throw InputError("its input has more than 16,777,216 places to number");
  const graph::Node& node = call.node;
  const Shape kernel = node.ints("kernel_shape");
  const auto source = [&](Indices place, const Indices& tap) {
    for (size_t d = 0; d < tap.size(); ++d)
      place[d + 2] =
          place[d + 2] * node.ints("strides")[d] + tap[d] * node.ints("dilations")[d] - node.ints("pads")[d];
    return place;
  };
  const FieldPtr top = call.builder.reduce(
      node.name, call.shape(), kernel, Reduction::kMax,
      [&](const Indices& place, const Indices& tap) { return at_or(*x, source(place, tap), -kInfinity); });
  // The first in row-major order wins, however the positions are then numbered.
  const FieldPtr first = call.builder.reduce(
      node.name, call.shape(), kernel, Reduction::kMin, [&](const Indices& place, const Indices& tap) {
        const Indices from = source(place, tap);
        const Expr position =
            select(Tensor{.shape = x->shape}.contains(from), linearize(from, axes_for(x->shape)), kInfinity);
        return select(less(at_or(*x, from, -kInfinity), top->at(place)), kInfinity, position);
      });
  call.yield(top);
  const auto numbered = [first, x, by_columns = node.integer("storage_order", 0) != 0](const Indices& place) {
    if (!by_columns) return first->at(place);
    std::vector<Axis> axes = axes_for(x->shape);
    Indices from = delinearize(to_index(first->at(place), {0, x->elements() - 1}), axes);
    std::reverse(axes.begin() + 2, axes.end());
    std::reverse(from.begin() + 2, from.end());
    return cast(linearize(from, axes), DType::kFloat32);
  };
  call.yield(numbered, 1);
}

// With no axis to reduce, what is left is the work on each element.
Rule over_no_axis(Expr (*formula)(const Expr&)) {
  return [formula](const Call& call) {
    call.yield([formula, x = call.input(0)](const Indices& indices) { return formula(x->at(indices)); });
  };
}

}  // namespace

Rules reducing_rules() {
  using X = const Expr&;
  const Rule same = over_no_axis([](X x) { return x; });
  const Rule size = over_no_axis([](X x) { return call(Function::kAbs, x); });
  return {{"ArgMax", position_of_extreme},
          {"ArgMin", position_of_extreme},
          {"LayerNormalization", layer_norm},
          {"RMSNormalization", layer_norm},
          {"MaxPool", max_pool},
          {"ReduceSum", same},
          {"ReduceMean", same},
          {"ReduceMax", same},
          {"ReduceMin", same},
          {"ReduceProd", same},
          {"ReduceLogSumExp", same},
          {"ReduceL1", size},
          {"ReduceL2", size},
          {"ReduceSumSquare", over_no_axis([](X x) { return x * x; })},
          {"ReduceLogSum", over_no_axis([](X x) { return call(Function::kLog, x); })}};
}

}  // namespace autotune::model
