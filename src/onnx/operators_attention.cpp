// ONNX's attention and rotary positions, and the convolution that some language models have in their place.

#include <cmath>

#include "onnx/attention.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

constexpr std::string_view kHeadAttributes[] = {"q_num_heads", "kv_num_heads", "kv_num_heads"};

Dims attention_operand_dims(const Inference& op, size_t input) {
  const int64_t rank = std::ssize(op.shape(0, 3, 4));
  Dims shape = op.shape(input, rank, rank);
  const std::string_view heads = kHeadAttributes[input];
  if (shape.size() == 3) return dims_by_heads(shape, op.node.integer(heads));
  require(shape[1] == op.node.integer(heads, shape[1].fixed()), "'{}' does not fit its input", heads);
  return shape;
}

void infer_attention(Inference& op) {
  const Dims q = attention_operand_dims(op, 0), k = attention_operand_dims(op, 1);
  const Dims v = attention_operand_dims(op, 2);
  const Dim length = k[2] + (op.has(4) ? op.shape(4, 4, 4)[2] : 0);
  op.yield(op.rank(0) == 4 ? Dims{q[0], q[1], q[2], v[3]} : Dims{q[0], q[2], q[1] * v[3]});
  op.yield({k[0], k[1], length, k[3]});
  op.yield({v[0], v[1], length, v[3]}, op.type(2));
  op.yield({q[0], q[1], q[2], length});
}

// What `attn_mask` adds to the scores.
ValueId bias_of_attn_mask(Expansion& op, const Dim& keys) {
  ValueId mask = op.input(3);
  const ElementType type = op.type(op.input(0));
  const ValueId lowest = op.scalar(-INFINITY, type);
  if (op.type(mask) == DType::kBool) mask = op.apply("Where", {mask, op.scalar(0, type), lowest});
  require(is_real(op.type(mask)), "a mask of {} has no defined meaning", name_of(op.type(mask)));
  mask = op.cast(mask, type);
  const Shape shape = op.shape(mask);
  if (shape.empty() || shape.back() == keys) return mask;
  const Dim& columns = shape.back();
  if (!is_true(at_least(keys, columns))) {
    op.require_equal(keys, columns, fmt::format("its mask has {} columns for {} keys", columns, keys));
    return mask;
  }
  op.require_sizes(
      any_of({logical_not(equal(columns, 1)), equal(keys, 1)}),
      fmt::format("its mask has one column for {} keys, which may be broadcast or padded", keys));
  return op.apply("Pad", {mask, op.dims({0, keys - columns}), lowest, op.ints({-1})});
}

KeyWindow attention_window(Expansion& op, const Shape& query, const Dim& keys) {
  const auto side = [&](std::string_view attribute) {
    const int64_t size = op.node.integer(attribute, -1);
    require(size >= -1, "'{}' is {}", attribute, size);
    return size >= 0 ? std::optional(size) : std::nullopt;
  };
  KeyWindow window{.left = side("left_window_size"), .right = side("right_window_size"), .is_added = true};
  if (op.node.integer("is_causal", 0) != 0) window.right = 0;
  if (op.has(4)) window.offset = position_value(op, op.shape(op.input(4))[2]);
  if (!op.has(6)) return window;
  require(!op.has(4), "it has both a past and nonpad_kv_seqlen");
  input_of_shape(op, 6, {query[0]});
  window.length = op.cast(op.within(integer_input(op, 6), 0, keys, "nonpad_kv_seqlen"), DType::kInt32);
  window.offset = op.apply("Sub", {window.length, position_value(op, query[2])});
  return window;
}

// A product of 16-bit floats could overflow before it is scaled, so each operand takes a root of the scale.
void scale_before_product(Expansion& op, AttentionSpec& spec) {
  const double root = std::sqrt(std::abs(spec.scale));
  spec.query = op.apply("Mul", {spec.query, op.scalar(std::copysign(root, spec.scale), op.type(spec.query))});
  spec.key = op.apply("Mul", {spec.key, op.scalar(root, op.type(spec.key))});
  spec.scale = 1;
}

void expand_attention(Expansion& op) {
  require(op.has(4) == op.has(5), "it has only one of past_key and past_value");
  const bool is_by_heads = op.shape(op.input(0)).size() == 4;
  const auto operand = [&](size_t input) {
    return is_by_heads ? op.input(input)
                       : split_heads(op, op.input(input), op.node.integer(kHeadAttributes[input]));
  };
  const ValueId query = operand(0), key = after_past(op, 4, operand(1)),
                value = after_past(op, 5, operand(2));
  op.yield(key, 1);
  op.yield(value, 2);
  const Shape shape = op.shape(query);
  const Dim keys = op.shape(key)[2];
  AttentionSpec spec{.query = query,
                     .key = key,
                     .value = op.cast(value, op.type(query)),
                     .scale = op.node.real("scale", 1 / std::sqrt(real(shape[3].fixed()))),
                     .softcap = op.node.real("softcap", 0),
                     .bias = op.has(3) ? bias_of_attn_mask(op, keys) : kAbsent,
                     .window = attention_window(op, shape, keys)};
  spec.zeroes_masked_rows = op.has(3) || op.has(6) || spec.window.left;
  if (op.node.has("softmax_precision"))
    spec.softmax_type = ElementType::numbered(op.node.integer("softmax_precision"));
  if (bits_of(op.type(query)) == 16) scale_before_product(op, spec);

  const Attended result = attend(op, spec);
  op.yield(is_by_heads ? result.output : join_heads(op, result.output));
  const Expansion::Ids stages{result.products, result.capped, result.masked, result.weights};
  op.yield(stages.at(op.node.integer("qk_matmul_output_mode", 0)), 3);
}

void expand_rotary_embedding(Expansion& op) {
  const bool is_by_heads = op.shape(op.input(0)).size() == 4;
  const ValueId x = is_by_heads ? op.input(0) : split_heads(op, op.input(0), op.node.integer("num_heads"));
  const int64_t given = op.node.integer("rotary_embedding_dim", 0);
  const int64_t turned = given != 0 ? given : op.shape(x)[3].fixed();
  const auto angles = [&](size_t input) {
    const ValueId table = input_of_rank(op, input, op.has(3) ? 2 : 3);
    require(op.shape(table).back().fixed() * 2 == turned, "it has {} angles to rotate {} elements by",
            op.shape(table).back(), turned);
    return op.has(3) ? op.apply("Gather", {table, integer_input(op, 3)}) : table;
  };
  const ValueId cos = angles(1), sin = angles(2);
  const ValueId y = rotate_pairs(op, x, cos, sin, op.node.integer("interleaved", 0) != 0);
  op.yield(is_by_heads ? y : join_heads(op, y));
}

void infer_causal_conv(Inference& op) {
  const Dims x = op.shape(0, 3, 3);
  const Dim taps = op.shape(1, 3, 3)[2];
  const int64_t dilation = op.settle_integer("dilation", 1);
  require(taps >= 1 && dilation >= 1, "its kernel has {} taps and a dilation of {}", taps, dilation);
  op.yield(x);
  op.yield({x[0], x[1], (taps - 1) * dilation});
}

void expand_causal_conv(Expansion& op) {
  const ValueId x = op.input(0);
  const Shape shape = op.shape(x);
  const int64_t taps = op.shape(op.input(1))[2].fixed(), dilation = op.node.integer("dilation");
  const Shape state{shape[0], shape[1], (taps - 1) * dilation};
  const ValueId weights = input_of_shape(op, 1, {shape[1], 1, taps});
  const ValueId bias = op.has(2) ? input_of_shape(op, 2, {shape[1]}) : kAbsent;
  const ValueId past = op.has(3) ? input_of_shape(op, 3, state) : op.filled(0, op.type(x), state);
  const ValueId samples = op.apply("Concat", {past, x}, {{"axis", int64_t{2}}});
  op.yield(op.slice(samples, 2, shape[2], shape[2] + state[2]), 1);
  if (count_of(shape) == 0) return op.yield(x);
  const ValueId y = op.apply("Conv", {samples, weights, bias},
                             {{"group", shape[1].fixed()}, {"dilations", Ints{dilation}}});
  op.yield(op.node.text("activation", "none") == "none" ? y : op.apply("Swish", {y}));
}

}  // namespace

OperatorRows attention_operators() {
  return {
      expanded("Attention",
               "is_causal=0|1 kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 "
               "right_window_size scale softcap softmax_precision=1|10|11|16",
               infer_attention, expand_attention),
      expanded("RotaryEmbedding", "interleaved=0|1 num_heads rotary_embedding_dim", same_shape,
               expand_rotary_embedding),
      expanded("CausalConvWithState", "activation=none|silu|swish dilation", infer_causal_conv,
               expand_causal_conv),
  };
}

}  // namespace autotune::graph
