// What ONNX Runtime's optimised transformer exports have around their attention.

#include <algorithm>

#include "onnx/attention.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

constexpr double kFusedNormEpsilon = 1e-12;

// Unlike Gather's, these indices do not count from the end.
ValueId table_rows(Expansion& op, size_t table_input, ValueId indices, const std::string& what) {
  const ValueId table = input_of_rank(op, table_input, 2);
  return op.apply("Gather", {table, op.within(indices, 0, op.shape(table)[0] - 1, what)});
}

// Over the last axis. Any beta is the input after gamma.
ValueId fused_norm(Expansion& op, std::string_view kind, ValueId x, size_t gamma_input, bool has_beta) {
  const Shape features{op.shape(x).back()};
  return op.apply(kind,
                  {x, input_of_shape(op, gamma_input, features),
                   has_beta ? input_of_shape(op, gamma_input + 1, features) : kAbsent},
                  {{"epsilon", op.node.real("epsilon", kFusedNormEpsilon)}});
}

void infer_skip_norm(Inference& op) {
  const Dims x = op.shape(0, 2, 3);
  const Dims statistics = part_of(x, 0, std::ssize(x) - 1) + Dims{1};
  op.yield(x);
  op.yield(statistics, DType::kFloat32);
  op.yield(statistics, DType::kFloat32);
  op.yield(x);
}

void yield_skip_statistics(Expansion& op, ValueId x, bool centered) {
  const auto mean_of = [&](ValueId terms) { return op.apply("ReduceMean", {terms, op.ints({-1})}); };
  const ValueId mean = centered ? mean_of(x) : op.filled(0, op.type(x), op.shape(mean_of(x)));
  const ValueId deviations = op.apply("Sub", {x, mean});
  const ValueId variance =
      op.apply("Add", {mean_of(op.apply("Mul", {deviations, deviations})),
                       op.scalar(op.node.real("epsilon", kFusedNormEpsilon), op.type(x))});
  op.yield(mean, 1);
  op.yield(op.apply("Reciprocal", {op.apply("Sqrt", {variance})}), 2);
}

void expand_skip_norm(Expansion& op) {
  const bool centered = op.node.op == "SkipLayerNormalization";
  const size_t bias = centered ? 4 : 3;
  ValueId sum = op.apply("Add", {op.input(0), op.input(1)});
  if (op.has(bias)) sum = op.apply("Add", {sum, input_of_shape(op, bias, {op.shape(sum).back()})});
  op.yield(
      fused_norm(op, centered ? "LayerNormalization" : "RMSNormalization", sum, 2, centered && op.has(3)));
  if (op.wants(1) || op.wants(2)) yield_skip_statistics(op, op.widened(sum), centered);
  op.yield(sum, 3);
}

void infer_embed_norm(Inference& op) {
  const Dims ids = op.shape(0, 2, 2);
  const Dims embedded = ids + Dims{op.shape(2, 2, 2)[1]};
  op.yield(embedded, op.type(2));
  op.yield({ids[0]}, DType::kInt32);
  op.yield(embedded, op.type(2));
}

void expand_embed_norm(Expansion& op) {
  require(op.has(1) == op.has(4), "it has only one of segment_ids and segment_embedding");
  const Shape ids = op.shape(op.input(0));
  ValueId sum = table_rows(op, 2, integer_input(op, 0), "a word");
  const auto add_rows = [&](size_t table, ValueId indices, const std::string& what) {
    const ValueId rows = table_rows(op, table, indices, what);
    require(op.shape(rows).back() == op.shape(sum).back(), "its embeddings differ in size");
    sum = op.apply("Add", {sum, rows});
  };
  if (op.has(8)) {
    input_of_shape(op, 8, {op.shape(input_of_rank(op, 8, 2))[0] == 1 ? 1 : ids[0], ids[1]});
  } else {
    const Dim most = op.shape(input_of_rank(op, 3, 2))[0];
    op.require_sizes(at_least(most, ids[1]),
                     fmt::format("a position is out of range: it has {} for {} tokens", most, ids[1]));
  }
  add_rows(3, op.has(8) ? integer_input(op, 8) : positions_below(op, ids[1]), "a position");
  if (op.has(1)) add_rows(4, input_of_shape(op, 1, ids), "a segment");
  op.yield(fused_norm(op, "LayerNormalization", sum, 5, true));
  op.yield(sum, 2);
  if (!op.has(7)) return op.yield(op.filled(0, DType::kInt32, {ids[0]}), 1);
  const ValueId mask = input_of_shape(op, 7, ids);
  const ValueId ones = op.cast(op.apply("Equal", {mask, op.scalar(1, op.type(mask))}), DType::kInt32);
  op.yield(op.apply("ReduceSum", {ones, op.ints({1})}, {{"keepdims", int64_t{0}}}), 1);
}

// A single position is that of each row's first token.
ValueId rotary_positions(Expansion& op, const Dim& batch, const Dim& length) {
  const ValueId given = integer_input(op, 1);
  const Shape shape = op.shape(given);
  if (shape.size() > 1 || count_of(shape) != 1) return input_of_shape(op, 1, {batch, length});
  return op.apply("Add", {op.reshape(given, {1, 1}), op.cast(positions_below(op, length), op.type(given))});
}

void expand_rotary_at_positions(Expansion& op) {
  require(op.node.integer("is_packed_batching", 0) == 0, "'is_packed_batching' is not covered");
  require(op.node.real("scale", 1) == 1, "its 'scale' has no defined meaning");
  const int64_t turned = 2 * op.shape(input_of_rank(op, 2, 2))[1].fixed();
  const int64_t stated = op.node.integer("rotary_embedding_dim", 0);
  ValueId x = op.input(0);
  const bool is_by_heads = op.shape(x).size() == 4;
  if (!is_by_heads) {
    int64_t heads = op.node.integer("num_heads", 0);
    if (heads == 0 && stated == 0 && turned > 0)
      heads = op.shape(input_of_rank(op, 0, 3))[2].fixed() / turned;
    x = split_heads(op, x, heads);
  }
  const Shape shape = op.shape(x);
  const int64_t needed = stated != 0 ? stated : shape[3].fixed();
  require(turned == needed, "it has {} angles to rotate {} elements by", turned / 2, needed);
  const ValueId positions = rotary_positions(op, shape[0], shape[2]);
  const ValueId cos = table_rows(op, 2, positions, "a position"),
                sin = table_rows(op, 3, positions, "a position");
  const ValueId y = rotate_pairs(op, x, cos, sin, op.node.integer("interleaved", 0) != 0);
  op.yield(is_by_heads ? y : join_heads(op, y));
}

// `transBatch` moves the first axis behind the batch's, before `trans` swaps the last two.
Ints fused_operand_order(const Operation& node, size_t input, int64_t rank) {
  const std::string operand = input == 0 ? "A" : "B";
  Ints order = all_axes(rank);
  if (node.integer("transBatch" + operand, 0) != 0) {
    require(rank >= 3, "its operand {} has no batch to transpose", operand);
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (node.integer("trans" + operand, 0) != 0 && rank >= 2) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

void infer_fused_matmul(Inference& op) {
  const auto operand = [&](size_t input) {
    const Dims given = op.shape(input, 1);
    Dims shape;
    for (const int64_t axis : fused_operand_order(op.node, input, op.rank(input)))
      shape.push_back(given[axis]);
    return shape;
  };
  op.yield(matmul_shape(op, operand(0), operand(1)));
}

void expand_fused_matmul(Expansion& op) {
  const auto operand = [&](size_t input) {
    const ValueId x = op.input(input);
    require_real(op.type(x));
    return op.transpose(x, fused_operand_order(op.node, input, std::ssize(op.shape(x))));
  };
  const double alpha = op.node.real("alpha", 1);
  // A 16-bit product could overflow before it is scaled.
  const auto factor = [&](size_t input) { return alpha == 1 ? operand(input) : op.widened(operand(input)); };
  const ValueId product = op.apply("MatMul", {factor(0), factor(1)});
  op.yield(alpha == 1 ? product : op.apply("Mul", {product, op.scalar(alpha, op.type(product))}));
}

}  // namespace

OperatorRows transformer_operators() {
  return {
      expanded("com.microsoft.SkipLayerNormalization", "epsilon", infer_skip_norm, expand_skip_norm),
      expanded("com.microsoft.SkipSimplifiedLayerNormalization", "epsilon", infer_skip_norm,
               expand_skip_norm),
      expanded("com.microsoft.EmbedLayerNormalization", "epsilon mask_index_type", infer_embed_norm,
               expand_embed_norm),
      expanded("com.microsoft.RotaryEmbedding",
               "interleaved=0|1 is_packed_batching num_heads rotary_embedding_dim scale", same_shape,
               expand_rotary_at_positions),
      expanded("com.microsoft.FusedMatMul", "alpha transA transB transBatchA transBatchB", infer_fused_matmul,
               expand_fused_matmul),
  };
}

}  // namespace autotune::graph
