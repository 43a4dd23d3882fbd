// Operators of our own, for what attention cannot say cheaply in ONNX's. No file can name them, so their
// inputs are taken on trust.

#include <cmath>

#include "ir/traverse.h"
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
  const FieldPtr flat = reshaped(
      derive({bound}, rows, [bound](const Indices& i) { return broadcast_at(*bound, i); }), {count_of(rows)});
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

void infer_cache(Inference& op) {
  Dims shape = op.shape(0);
  shape[2] = op.node.dim("length");
  op.yield(shape);
}

// A cache of the result's shape that begins with the past's rows. The others are unwritten.
Field lengthened_past(const Definition& op, const FieldPtr& past) {
  if (past->shape == op.shape()) return *past;
  Field cache{
      .shape = op.shape(), .name = op.node.name, .dtype = op.dtype(), .wanted_order = natural_order(4)};
  if (past->elements() != 0) op.store.concatenate(cache, {past}, 2);
  return cache;
}

// The pieces of a row within which its elements are found with no division: the halves, if it is rotated.
Dim even_run(const Field& rows) {
  constexpr int64_t kLeastRun = 4;
  const Dim& size = rows.shape.back();
  if (rows.elements() == 0) return size;
  for (const Expr& remainder : parts_of(rows.any_element(), Op::kFloorMod)) {
    const int64_t run = remainder->integer;
    if (run >= kLeastRun && size.is_multiple_of(run) &&
        depends_on(remainder, axes_for(rows.shape).back().name))
      return run;
  }
  return size;
}

// UpdateCache(rows, past, start, end) has the past's rows up to `start`, the new ones from there up to `end`,
// and then zeros. Both have an int32 for each row of the batch.
//
// It is a plain copy of the past and an update, so that only the update is left where the two share memory.
void define_update_cache(const Definition& op) {
  const FieldPtr rows = op.input(0), starts = op.input(2), ends = op.input(3);
  op.store.store_unless_view(*starts);
  op.store.store_unless_view(*ends);
  const Shape& shape = op.shape();
  const Dim stride = max(rows->shape[2], Dim(1)), run = even_run(*rows);
  // The first step writes the new rows, and those after it clear what is left.
  const auto write = [&](const Field&, const Indices& place, const Indices& step) {
    const auto row_number = [&](const Field& bounds) {
      return to_index(bounds.at({place[0]}), {0, shape[2].most()});
    };
    const Expr row = row_number(*starts) + place[2] + step[0] * stride, column = place[3] * run + place[4];
    const Expr zero = constant(0, op.dtype()),
               added = at_or(*rows, {place[0], place[1], place[2], column}, zero);
    return FieldStore::Write{{place[0], place[1], row, column},
                             select(less(row, row_number(*ends)), added, zero)};
  };
  op.yield(op.store.update(lengthened_past(op, op.input(1)),
                           {shape[0], shape[1], stride, shape[3] / run, run}, {ceil_div(shape[2], stride)},
                           write));
}

// ShiftCache(cache, dropped, kept) has `kept` rows from row `dropped` on, and then zeros.
void define_shift_cache(const Definition& op) {
  for (const size_t input : {0, 1, 2}) op.store.store_unless_view(*op.input(input));
  op.yield_moved([cache = op.input(0), dropped = op.input(1), kept = op.input(2),
                  zero = constant(0, op.dtype())](const Indices& i) {
    const Expr row = i[2] + to_index(dropped->at({i[0]}), {0, cache->shape[2].most()});
    return select(less(cast(i[2], DType::kInt32), kept->at({i[0]})),
                  at_or(*cache, {i[0], i[1], row, i[3]}, zero), zero);
  });
}

}  // namespace

OperatorRows attention_part_operators() {
  return {
      {"autotune.Assert", "problem", same_shape, define_assert},
      {"autotune.MaskKeys", "adds", same_shape, define_mask_keys, Takes::kFloats},
      {"autotune.UpdateCache", "length", infer_cache, define_update_cache, Takes::kFloats},
      {"autotune.ShiftCache", "length", infer_cache, define_shift_cache, Takes::kFloats},
  };
}

}  // namespace autotune::graph
