// Operators whose elements follow from their own positions, such as masks.

#include <algorithm>

#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// Of a matrix, or a batch of them. Those beyond the ends are as empty as the ends.
Range diagonals_of(const Shape& shape) { return {-shape[shape.size() - 2].most(), shape.back().most()}; }
Expr diagonal_at(const Indices& i) { return i.back() - i[i.size() - 2]; }

void infer_trilu(Inference& op) {
  op.settle_integer("upper", 1);
  if (op.has(1)) op.require_equal(count_of(op.shape(1)), 1, "its k is not a single element");
  op.yield(op.shape(0, 2));
}

void define_trilu(const Definition& op) {
  const FieldPtr k = op.optional_input(1);
  if (k != nullptr) require(k->dtype == DType::kInt64, "its k is of {}, not int64", name_of(k->dtype));
  op.yield_moved([x = op.input(0), k, is_upper = op.node.integer("upper") != 0](const Indices& i) {
    const Expr edge = k != nullptr ? to_index(k->only_element(), diagonals_of(x->shape)) : 0;
    const Expr is_kept = is_upper ? at_least(diagonal_at(i), edge) : at_least(edge, diagonal_at(i));
    return select(is_kept, x->at(i), constant(0, x->dtype));
  });
}

void infer_eye_like(Inference& op) {
  op.settle_integer("k", 0);
  op.yield(op.shape(0, 2, 2), op.type_named("dtype", op.type(0)));
}

void define_eye_like(const Definition& op) {
  const auto [least, most] = diagonals_of(op.shape());
  op.yield([k = std::clamp(op.node.integer("k"), least, most)](const Indices& i) {
    return equal(diagonal_at(i), k);
  });
}

void infer_one_hot(Inference& op) {
  const int64_t axis = op.settle_axis(-1, op.rank(0) + 1);
  op.require_equal(count_of(op.shape(2)), 2, "its values are not two elements");
  const Dim depth = op.dim(1);
  op.require_sizes(at_least(depth, 0), fmt::format("its depth is {}", depth));
  op.yield(part_of(op.shape(0), 0, axis) + Dims{max(depth, 0)} + part_of(op.shape(0), axis), op.type(2));
}

void define_one_hot(const Definition& op) {
  const auto axis = static_cast<int64_t>(op.axis());
  const Dim depth = op.shape()[axis];
  const FieldPtr given = op.input(0), values = reshaped(op.input(2), {2});
  const bool wraps = op.node.integer("wraps", 1) != 0 && !is_unsigned(given->dtype);
  // One that is out of range equals no place.
  const FieldPtr hot = derive({given}, given->shape, [given, depth, wraps](const Indices& i) {
    const Expr index = cast(given->at(i), DType::kInt64);
    return wraps ? select(less(index, 0), index + depth, index) : index;
  });
  hot->dtype = DType::kInt64;
  op.store.store_unless_view(*hot);
  op.yield_moved([hot, values, axis, depth](const Indices& i) {
    const Expr place = to_index(hot->at(part_of(i, 0, axis) + part_of(i, axis + 1)), {-1, depth.most()});
    return select(equal(place, i[axis]), values->at({1}), values->at({0}));
  });
}

void infer_reverse_sequence(Inference& op) {
  const int64_t batch_axis = op.settle_integer("batch_axis", 1);
  require(op.settle_integer("time_axis", 0) != batch_axis, "its batch_axis is its time_axis");
  const Dims shape = op.shape(0, 2);
  op.require_same_shape({shape[batch_axis]}, op.shape(1),
                        fmt::format("it has lengths of the shape {} for {} sequences", list_text(op.shape(1)),
                                    shape[batch_axis]));
  op.yield(shape);
}

void define_reverse_sequence(const Definition& op) {
  const int64_t time = op.node.integer("time_axis");
  const Dim steps = op.shape()[time];
  const FieldPtr lengths = op.input(1);
  require(lengths->dtype == DType::kInt64, "its lengths are of {}, not int64", name_of(lengths->dtype));
  op.store.store_unless_view(*lengths);
  op.forbid(
      lengths, [steps](const Expr& length) { return any_of({less(length, 0), less(steps, length)}); },
      fmt::format("a length is out of range: it must be from 0 to {}", steps));
  op.yield_moved([x = op.input(0), lengths, time, steps](Indices i) {
    const Expr now = cast(i[time], DType::kInt64), length = lengths->at({i[1 - time]});
    i[time] = index_below(select(less(now, length), length - 1 - now, now), steps);
    return x->at(i);
  });
}

}  // namespace

OperatorRows pattern_operators() {
  return {
      {"Trilu", "upper", infer_trilu, define_trilu},
      {"EyeLike", "dtype k", infer_eye_like, define_eye_like},
      {"OneHot", "axis", infer_one_hot, define_one_hot, Takes::kNumbers},
      {"ReverseSequence", "batch_axis=0|1 time_axis=0|1", infer_reverse_sequence, define_reverse_sequence},
  };
}

}  // namespace autotune::graph
