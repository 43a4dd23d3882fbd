#include "onnx/attention.h"

#include <cmath>

namespace autotune::graph {
namespace {

// Each query sees the keys from `first` up to `end`. Both broadcast to [batch, heads, queries, 1].
struct KeyBounds {
  ValueId first = kAbsent;
  ValueId end = kAbsent;
};

std::optional<KeyBounds> key_bounds(Expansion& op, const KeyWindow& window, const Dim& queries,
                                    const Dim& keys) {
  if (!window.left && !window.right && window.length == kAbsent) return std::nullopt;
  const int64_t widest = (queries + keys).most();  // a wider window hides no more
  require(widest <= kMostPositions, "its sequences are longer than {}", kMostPositions);
  const auto number = [&](const Dim& n) { return position_value(op, n); };
  const auto by_row = [&](ValueId x) { return op.reshape(x, {count_of(op.shape(x)), 1, 1, 1}); };
  ValueId own = op.reshape(positions_below(op, queries), {1, 1, queries, 1});
  if (window.offset != kAbsent) own = op.apply("Add", {own, by_row(window.offset)});
  KeyBounds bounds{number(0), window.length != kAbsent ? by_row(window.length) : number(keys)};
  if (window.left) {
    const ValueId first = op.apply("Sub", {own, number(std::min(*window.left, widest))});
    bounds.first = op.apply("Max", {first, bounds.first});
  }
  if (window.right) {
    const ValueId end = op.apply("Add", {own, number(std::min(*window.right, widest) + 1)});
    bounds.end = op.apply("Min", {end, bounds.end});
  }
  return bounds;
}

ValueId keys_within(Expansion& op, ValueId scores, const std::optional<KeyBounds>& bounds, bool is_added) {
  if (!bounds) return scores;
  return op.apply("autotune.MaskKeys", {scores, bounds->first, bounds->end}, {{"adds", int64_t{is_added}}});
}

// Whether each query sees no key. The scores do not decide that, as they may be NaN.
ValueId masked_rows(Expansion& op, ValueId bias, const std::optional<KeyBounds>& bounds, const Dim& keys) {
  if (bias == kAbsent) return bounds ? op.apply("LessOrEqual", {bounds->end, bounds->first}) : kAbsent;
  Shape shape = op.broadcast(op.shape(bias), {keys});
  if (bounds) shape = op.broadcast(op.broadcast(shape, op.shape(bounds->first)), op.shape(bounds->end));
  const ValueId seen = keys_within(op, op.apply("Expand", {bias, op.dims(shape)}), bounds, false);
  return op.apply("Equal",
                  {op.apply("ReduceMax", {seen, op.ints({-1})}), op.scalar(-INFINITY, op.type(bias))});
}

ValueId softmax_over_keys(Expansion& op, ValueId scores, const AttentionSpec& spec) {
  const Shape shape = op.shape(scores);
  ValueId all = scores;
  if (spec.sinks != kAbsent) {
    const ValueId column = op.apply(
        "Expand", {op.reshape(spec.sinks, {shape[1], 1, 1}), op.dims({shape[0], shape[1], shape[2], 1})});
    all = op.apply("Concat", {scores, column}, {{"axis", int64_t{3}}});
  }
  const ValueId weights = op.apply("Softmax", {op.cast(all, spec.softmax_type.value_or(op.type(scores)))});
  return op.cast(op.slice(weights, 3, 0, shape[3]), op.type(scores));
}

}  // namespace

ValueId grouped_product(Expansion& op, ValueId rows, ValueId matrices, double scale) {
  const Shape a = op.shape(rows), b = op.shape(matrices);
  const ValueId tall = op.reshape(rows, {a[0], b[1], a[1] / b[1] * a[2], a[3]});
  ValueId product = op.apply("MatMul", {tall, matrices});
  if (scale != 1) product = op.apply("Mul", {product, op.scalar(scale, op.type(product))});
  return op.reshape(product, {a[0], a[1], a[2], b[3]});
}

Attended attend(Expansion& op, const AttentionSpec& spec) {
  const Shape q = op.shape(spec.query), k = op.shape(spec.key), v = op.shape(spec.value);
  require(k[1].fixed() > 0 && q[1].is_multiple_of(k[1]), "{} heads of queries cannot share {} of keys", q[1],
          k[1]);
  const std::string misfit =
      fmt::format("by heads, its queries {}, keys {} and values {} do not fit each other", list_text(q),
                  list_text(k), list_text(v));
  op.require_same_shape({q[0], q[3]}, {k[0], k[3]}, misfit);
  op.require_same_shape(part_of(k, 0, 3), part_of(v, 0, 3), misfit);
  require(spec.softcap >= 0, "its softcap is {}", spec.softcap);
  const ElementType type = op.type(spec.query);
  require_real(type);
  const std::optional<KeyBounds> bounds = key_bounds(op, spec.window, q[2], k[2]);

  Attended result;
  result.products = grouped_product(op, spec.query, op.transpose(spec.key, {0, 1, 3, 2}), spec.scale);
  result.capped = result.products;
  if (spec.softcap > 0) {
    const ValueId cap = op.scalar(spec.softcap, type);
    result.capped = op.apply("Mul", {op.apply("Tanh", {op.apply("Div", {result.products, cap})}), cap});
  }
  const ValueId biased = spec.bias != kAbsent ? op.apply("Add", {result.capped, spec.bias}) : result.capped;
  const Shape scores = op.shape(result.capped);
  op.require_same_shape(scores, op.shape(biased),
                        "its mask is larger than its scores, which are " + list_text(scores));
  result.masked = keys_within(op, biased, bounds, spec.window.is_added);
  result.weights = softmax_over_keys(op, result.masked, spec);
  result.output = grouped_product(op, result.weights, spec.value, 1);

  // The output is mended, not the weights that it is made from, which would take another pass over them.
  const ValueId unseeing = spec.zeroes_masked_rows ? masked_rows(op, spec.bias, bounds, k[2]) : kAbsent;
  if (unseeing == kAbsent) return result;
  for (ValueId* rows : {&result.weights, &result.output})
    *rows = op.apply("Where", {unseeing, op.scalar(0, type), *rows});
  return result;
}

Dims dims_by_heads(const Dims& shape, int64_t heads) {
  require(shape.size() == 3, "an input has the shape {}, but needs 3 dimensions", list_text(shape));
  require(heads > 0 && shape[2].fixed() % heads == 0, "{} features do not make {} heads", shape[2], heads);
  return {shape[0], heads, shape[1], shape[2] / heads};
}

ValueId split_heads(Expansion& op, ValueId x, int64_t heads) {
  const Shape shape = dims_by_heads(op.shape(x), heads);
  return op.transpose(op.reshape(x, {shape[0], shape[2], heads, shape[3]}), {0, 2, 1, 3});
}

ValueId join_heads(Expansion& op, ValueId x) {
  const Shape shape = op.shape(x);
  return op.reshape(op.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

ValueId after_past(Expansion& op, size_t past, ValueId x) {
  if (!op.has(past)) return x;
  Shape shape = op.shape(x);
  shape[2] = op.shape(input_of_rank(op, past, 4))[2];
  return op.apply("Concat", {input_of_shape(op, past, shape), x}, {{"axis", int64_t{2}}});
}

// With an axis for the two members of a pair, both are one formula and no Concat is needed.
ValueId rotate_pairs(Expansion& op, ValueId x, ValueId cos, ValueId sin, bool interleaved) {
  const Shape shape = op.shape(x), angles = op.shape(cos);
  require_real(op.type(x));
  op.require_same_shape(angles, op.shape(sin), "its sines and cosines differ in shape");
  const std::string misfit =
      fmt::format("angles of the shape {} do not fit heads of {}", list_text(angles), list_text(shape));
  require(angles.size() == 3 && angles[2] <= shape[3] / 2, "{}", misfit);
  if (angles[0] != 1) op.require_equal(shape[0], angles[0], misfit);
  op.require_equal(shape[2], angles[1], misfit);
  const int64_t pairs = angles[2].fixed();
  const auto in_pairs = [&](const Shape& outer, int64_t count, int64_t members) {
    return outer + (interleaved ? Shape{count, members} : Shape{members, count});
  };
  const auto spread = [&](ValueId table) {
    return op.reshape(op.widened(table), in_pairs({angles[0], 1, angles[1]}, pairs, 1));
  };
  const Shape rows = part_of(shape, 0, 3);
  const ValueId own = op.reshape(op.widened(op.slice(x, 3, 0, 2 * pairs)), in_pairs(rows, pairs, 2));
  const ValueId partner =
      op.apply("Slice", {own, op.ints({1}), op.ints({-3}), op.ints({interleaved ? 4 : 3}), op.ints({-1})});
  const ValueId signs = op.constant(Literal::of_reals({-1, 1}, in_pairs({}, 1, 2), op.type(own)));
  const ValueId sum = op.apply("Add", {op.apply("Mul", {own, spread(cos)}),
                                       op.apply("Mul", {op.apply("Mul", {partner, signs}), spread(sin)})});
  const ValueId turned = op.cast(op.reshape(sum, rows + Shape{2 * pairs}), op.type(x));
  if (shape[3] == 2 * pairs) return turned;
  return op.apply("Concat", {turned, op.slice(x, 3, 2 * pairs, shape[3])}, {{"axis", int64_t{3}}});
}

ValueId position_value(Expansion& op, const Dim& position) {
  return position.is_fixed() ? op.scalar(real(position.fixed()), DType::kInt32)
                             : op.cast(op.dim(position), DType::kInt32);
}

ValueId positions_below(Expansion& op, const Dim& count) {
  require(count.most() <= kMostPositions, "its sequences are longer than {}", kMostPositions);
  return op.apply("Range", {position_value(op, 0), position_value(op, count), position_value(op, 1)});
}

ValueId input_of_shape(Expansion& op, size_t position, const Shape& shape) {
  const ValueId x = op.input(position);
  const Shape given = op.shape(x);
  if (given != shape) {
    op.require_same_shape(
        shape, given,
        fmt::format("input {} has the shape {}, but needs {}", position, list_text(given), list_text(shape)));
  }
  return x;
}

ValueId input_of_rank(Expansion& op, size_t position, size_t rank) {
  const ValueId x = op.input(position);
  require(op.shape(x).size() == rank, "input {} has the shape {}, but needs {} dimensions", position,
          list_text(op.shape(x)), rank);
  return x;
}

ValueId integer_input(Expansion& op, size_t position) {
  const ValueId x = op.input(position);
  require(op.type(x) == DType::kInt32 || op.type(x) == DType::kInt64,
          "input {} is of {}, but needs int32 or int64", position, name_of(op.type(x)));
  return x;
}

double scale_or_default(const Operation& node, const Dim& head_size) {
  const double scale = node.real("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(real(head_size.fixed()));
}

ValueId attention_bias_input(Expansion& op, size_t position, const Shape& scores) {
  if (!op.has(position)) return kAbsent;
  const Shape given = op.shape(input_of_rank(op, position, 4));
  const Shape shape{given[0] == 1 ? 1 : scores[0], given[1] == 1 ? 1 : scores[1], scores[2], scores[3]};
  return op.widened(input_of_shape(op, position, shape));
}

}  // namespace autotune::graph
