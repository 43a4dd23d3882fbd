// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which also project their input.

#include <array>

#include "onnx/attention.h"
#include "onnx/integer_sums.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// Whether each key takes part, broadcasting to the scores. A mask of one dimension has the end of each row's
// keys, and then perhaps the start of each.
ValueId unpadded_keys(Expansion& op, size_t input, const Shape& scores) {
  const ValueId mask = op.cast(integer_input(op, input), DType::kInt64);
  const Shape shape = op.shape(mask);
  const Dim &batch = scores[0], &queries = scores[2], &keys = scores[3];
  const std::string uncovered = fmt::format("a mask of the shape {} for scores of {} is not covered",
                                            list_text(shape), list_text(scores));
  if (shape.size() > 1) {
    const bool is_by_query = shape.size() == 3;
    op.require_same_shape(is_by_query ? Shape{batch, queries, keys} : Shape{batch, keys}, shape, uncovered);
    const ValueId spread = op.reshape(mask, {batch, 1, is_by_query ? queries : 1, keys});
    return op.apply("Greater", {spread, op.scalar(0, DType::kInt64)});
  }
  const bool has_starts = shape == Shape{2 * batch} && op.node.op != "MultiHeadAttention";
  if (!has_starts) op.require_same_shape({batch}, shape, uncovered);
  const ValueId positions = op.cast(positions_below(op, keys), DType::kInt64);
  const auto bound = [&](const Dim& at) {
    return op.reshape(op.slice(mask, 0, at, at + batch), {batch, 1, 1, 1});
  };
  const ValueId before_end = op.apply("Less", {positions, bound(0)});
  return has_starts ? op.apply("And", {before_end, op.apply("GreaterOrEqual", {positions, bound(batch)})})
                    : before_end;
}

// The operands are by heads, and include `past` rows of a past.
Attended attend_multi_head(Expansion& op, const std::array<ValueId, 3>& operands, const Dim& past,
                           size_t mask_input, size_t bias_input) {
  const Shape query = op.shape(operands[0]);
  const Shape scores{query[0], query[1], query[2], op.shape(operands[1])[2]};
  require(op.shape(operands[1])[1] == query[1], "its keys do not have {} heads", query[1]);
  AttentionSpec spec{.query = op.widened(operands[0]),
                     .key = op.widened(operands[1]),
                     .value = op.widened(operands[2]),
                     .scale = scale_or_default(op.node, query[3]),
                     .bias = attention_bias_input(op, bias_input, scores)};
  if (op.has(mask_input)) {
    const ElementType type = op.type(spec.query);
    const ValueId filter = op.apply("Where", {unpadded_keys(op, mask_input, scores), op.scalar(0, type),
                                              op.scalar(op.node.real("mask_filter_value", -10000), type)});
    spec.bias = spec.bias != kAbsent ? op.apply("Add", {spec.bias, filter}) : filter;
  }
  if (op.node.integer("unidirectional", 0) != 0 && query[2].most() > 1) {
    // A single query sees all the keys, however many are new.
    op.require_sizes(
        any_of({less(query[2], 2), equal(past + query[2], scores[3])}),
        fmt::format("it is unidirectional, but has {} queries for {} new keys", query[2], scores[3] - past));
    spec.window = {.offset = position_value(op, scores[3] - query[2]), .right = 0};
  }
  const Attended result = attend(op, spec);
  op.yield(join_heads(op, result.output));
  return result;
}

// Of MultiHeadAttention: the input that holds operand 0, 1 or 2. One of five dimensions holds all that
// follow.
size_t holder_of_operand(const Operation& node, size_t operand) {
  while (operand > 0 && node.input(operand) == kAbsent) --operand;
  return operand;
}

Dims multi_head_operand_dims(const Inference& op, size_t operand) {
  const size_t input = holder_of_operand(op.node, operand);
  const int64_t heads = op.node.integer("num_heads");
  Dims shape = op.shape(input, 3, 5);
  const bool is_packed = input < 2 && holder_of_operand(op.node, 2) == input;
  if (is_packed) {
    require(shape.size() == 5 && shape[2] == heads && shape[3] == static_cast<int64_t>(3 - input),
            "input {} is missing, and input {} of the shape {} does not hold it", input + 1, input,
            list_text(shape));
    return {shape[0], shape[2], shape[1], shape[4]};
  }
  require(input == operand, "input {} is missing", operand);
  return operand > 0 && shape.size() == 4 ? shape : dims_by_heads(shape, heads);
}

void infer_multi_head(Inference& op) {
  const Dims q = multi_head_operand_dims(op, 0), k = multi_head_operand_dims(op, 1);
  const Dims v = multi_head_operand_dims(op, 2);
  const Dim past = op.has(6) ? op.shape(6, 4, 4)[2] : 0;
  const Dim length = op.has(8) ? past : past + k[2];
  op.yield({q[0], q[2], q[1] * v[3]});
  op.yield({k[0], k[1], length, k[3]});
  op.yield({v[0], v[1], length, v[3]});
  op.yield({q[0], q[1], q[2], length});
}

ValueId multi_head_operand(Expansion& op, size_t operand) {
  const size_t input = holder_of_operand(op.node, operand);
  const ValueId x = op.input(input);
  const Shape shape = op.shape(x);
  if (shape.size() == 3) return split_heads(op, x, op.node.integer("num_heads"));
  if (shape.size() == 4) return x;
  require(!op.has(3), "a bias for packed inputs is not covered");
  const auto part = static_cast<int64_t>(operand - input);
  const ValueId own = op.reshape(op.slice(x, 3, part, part + 1), {shape[0], shape[1], shape[2], shape[4]});
  return op.transpose(own, {0, 2, 1, 3});
}

// Keys and values that come by heads are those of an earlier call, and have their bias already.
void add_projection_bias(Expansion& op, std::array<ValueId, 3>& operands) {
  Dims starts{0};
  for (const ValueId x : operands) starts.push_back(starts.back() + op.shape(x)[1] * op.shape(x)[3]);
  const ValueId bias = input_of_shape(op, 3, {starts.back()});
  for (size_t i = 0; i < operands.size(); ++i) {
    if (op.shape(op.input(i)).size() == 4) continue;
    const Shape shape = op.shape(operands[i]);
    const ValueId own = op.reshape(op.slice(bias, 0, starts[i], starts[i + 1]), {shape[1], 1, shape[3]});
    operands[i] = op.apply("Add", {operands[i], own});
  }
}

void expand_multi_head(Expansion& op) {
  require(!op.has(8) && !op.has(9), "past_sequence_length and cache_indirection are not covered");
  require(op.has(6) == op.has(7), "it has only one of past_key and past_value");
  std::array operands{multi_head_operand(op, 0), multi_head_operand(op, 1), multi_head_operand(op, 2)};
  if (op.has(3)) add_projection_bias(op, operands);
  for (const size_t i : {1, 2}) {
    operands[i] = after_past(op, 5 + i, operands[i]);
    op.yield(operands[i], i);
  }
  const Attended result = attend_multi_head(op, operands, op.has(6) ? op.shape(op.input(6))[2] : 0, 4, 5);
  require(!op.wants(3) || op.node.integer("unidirectional", 0) == 0,
          "its output qk is not covered if it is unidirectional");
  op.yield(result.masked, 3);
}

// Where Attention and QAttention have these.
struct ProjectedInputs {
  bool are_quantized = false;
  size_t mask = 3;
  size_t past = 4;
  size_t score_bias = 5;
};

ProjectedInputs projected_inputs(const Operation& node) {
  return node.op == "QAttention" ? ProjectedInputs{true, 5, 8, 9} : ProjectedInputs();
}

void infer_projected_attention(Inference& op) {
  const ProjectedInputs at = projected_inputs(op.node);
  const Dims x = op.shape(0, 3, 3);
  const Dim columns = op.shape(1, 2, 2)[1];
  const Ints sizes = op.node.ints("qkv_hidden_sizes", Ints(3, columns.fixed() / 3));
  require(sizes.size() == 3 && sizes[0] == sizes[1] && sizes[0] > 0 && sizes[2] > 0 &&
              Dim(sizes[0]) + sizes[1] + sizes[2] == columns,
          "its weights' {} columns do not make queries, keys and values of {}", columns, list_text(sizes));
  op.set("qkv_hidden_sizes", sizes);
  Dims present = dims_by_heads({x[0], x[1], sizes[2]}, op.node.integer("num_heads"));
  if (op.node.integer("past_present_share_buffer", 0) != 0) present[2] = 0;
  if (op.has(at.past)) present[2] = present[2] + op.shape(at.past, 5, 5)[3];
  const ElementType type = op.type(at.are_quantized ? 3 : 0);
  op.yield({x[0], x[1], sizes[2]}, type);
  op.yield(Dims{2} + present, type);
}

void expand_projected_attention(Expansion& op) {
  for (const char* attribute : {"do_rotary", "past_present_share_buffer"})
    require(op.node.integer(attribute, 0) == 0, "'{}' is not covered", attribute);
  const Ints sizes = op.node.ints("qkv_hidden_sizes");
  const ProjectedInputs at = projected_inputs(op.node);
  ValueId projected = at.are_quantized
                          ? op.cast(real_product(op, {op.input(0), op.input(3), op.optional_input(6)},
                                                 {op.input(1), op.input(4), op.optional_input(7)}),
                                    op.type(op.input(3)))
                          : op.apply("MatMul", {op.input(0), op.input(1)});
  if (op.has(2)) projected = op.apply("Add", {projected, input_of_shape(op, 2, {op.shape(projected)[2]})});
  const auto operand = [&](int64_t i) {
    const ValueId features = op.slice(projected, 2, i * sizes[0], i * sizes[0] + sizes[i]);
    return split_heads(op, features, op.node.integer("num_heads"));
  };
  std::array operands{operand(0), operand(1), operand(2)};
  const Dim past = op.has(at.past) ? op.shape(op.input(at.past))[3] : 0;
  if (op.has(at.past) || op.wants(1)) {
    require(sizes[1] == sizes[2], "its keys and values differ in size, and so cannot share a past");
    const Shape added = op.shape(operands[1]), whole{added[0], added[1], past + added[2], added[3]};
    ValueId present = op.apply(
        "Concat", {op.reshape(operands[1], Shape{1} + added), op.reshape(operands[2], Shape{1} + added)},
        {{"axis", int64_t{0}}});
    if (op.has(at.past)) {
      const ValueId before = input_of_shape(op, at.past, {2, added[0], added[1], past, added[3]});
      present = op.apply("Concat", {before, present}, {{"axis", int64_t{3}}});
    }
    op.yield(present, 1);
    for (const int64_t i : {1, 2}) operands[i] = op.reshape(op.slice(present, 0, i - 1, i), whole);
  }
  attend_multi_head(op, operands, past, at.mask, at.score_bias);
}

}  // namespace

OperatorRows multi_head_operators() {
  const std::string shared = "mask_filter_value num_heads scale unidirectional=0|1";
  return {
      expanded("com.microsoft.MultiHeadAttention", shared, infer_multi_head, expand_multi_head),
      expanded("com.microsoft.Attention",
               shared + " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim",
               infer_projected_attention, expand_projected_attention),
      expanded("com.microsoft.QAttention", shared + " do_rotary past_present_share_buffer",
               infer_projected_attention, expand_projected_attention),
  };
}

}  // namespace autotune::graph
