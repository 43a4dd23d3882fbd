// Operators of our own, for what attention cannot say cheaply in ONNX's. No file can name them, so their
// inputs are taken on trust.

#include <cmath>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// Assert(x, faults) is x. It is an error if any of the faults is true.
void define_assert(const Definition& op) {
  op.forbid(op.input(1), [](const Expr& fault) { return fault; }, op.node.text("problem"));
  op.yield(op.input(0));
}

// An element for each row of the result, in memory. A product's tail can then read it without dividing its
// indices, however the product has merged their axes.
Field::Element stored_by_row(const Definition& op, const FieldPtr& bound) {
  const Shape rows = part_of(op.shape(), 0, std::ssize(op.shape()) - 1) + Shape{1};
  const FieldPtr flat =
      reshaped(derive({bound}, rows, [bound](const Indices& i) { return broadcast_at(*bound, i); }),
               {element_count(rows)});
  if (flat->any_element()->op != Op::kConstant) op.store.store(*flat);
  return [by_row = reshaped(flat, rows)](const Indices& i) { return broadcast_at(*by_row, i); };
}

// MaskKeys(scores, first, end) has minus infinity outside those columns of each row.
void define_mask_keys(const Definition& op) {
  op.yield([scores = op.input(0), first = stored_by_row(op, op.input(1)),
            end = stored_by_row(op, op.input(2)), adds = op.node.integer("adds") != 0](const Indices& i) {
    const Expr key = cast(i.back(), DType::kInt32), score = scores->at(i), least = first(i);
    const Expr is_seen =
        all_of({is_number(least, 0) ? Expr::boolean(true) : at_least(key, least), less(key, end(i))});
    const Expr lowest = constant(-INFINITY, score->dtype());
    return select(is_seen, score, adds ? score + lowest : lowest);
  });
}

void infer_update_cache(Inference& op) {
  Dims shape = op.shape(0);
  shape[2] = op.node.integer("length");
  op.yield(shape);
}

// UpdateCache(rows, past, start, end) has the past's rows up to `start`, the new ones from there up to `end`,
// and then zeros. Both have an int32 for each row of the batch.
void define_update_cache(const Definition& op) {
  for (const size_t input : {0, 2, 3}) op.store.store_unless_view(*op.input(input));
  op.yield_moved([rows = op.input(0), past = op.input(1), starts = op.input(2), ends = op.input(3),
                  zero = constant(0, op.dtype())](const Indices& i) {
    const Expr row = cast(i[2], DType::kInt32), start = starts->at({i[0]});
    const Expr added = rows->elements() == 0
                           ? zero
                           : rows->at({i[0], i[1], to_index(row - start, {0, rows->shape[2] - 1}), i[3]});
    return select(less(row, start), at_or(*past, i, zero), select(less(row, ends->at({i[0]})), added, zero));
  });
}

}  // namespace

OperatorRows attention_part_operators() {
  return {
      {"autotune.Assert", "problem", same_shape, define_assert},
      {"autotune.MaskKeys", "adds", same_shape, define_mask_keys, Takes::kFloats},
      {"autotune.UpdateCache", "length", infer_update_cache, define_update_cache, Takes::kFloats},
  };
}

}  // namespace autotune::graph
