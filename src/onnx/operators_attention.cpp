// ONNX's attention and rotary positions.

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// An operand of Attention as batch, heads, length, head size.
Dims by_heads(const Inference& op, size_t input, std::string_view heads_attribute) {
  Dims shape = op.shape(input, 3, 4);
  if (shape.size() == 4) return shape;
  const int64_t heads = op.node.integer(heads_attribute);
  require(shape[2].is_multiple_of(heads), "{} features do not make {} heads", shape[2], heads);
  return {shape[0], heads, shape[1], shape[2].floor_div(heads)};
}

void infer_attention(Inference& op) {
  const Dims q = by_heads(op, 0, "q_num_heads");
  const Dims k = by_heads(op, 1, "kv_num_heads");
  const Dims v = by_heads(op, 2, "kv_num_heads");
  const Dim length = k[2] + (op.has(4) ? op.shape(4, 4, 4)[2] : 0);
  op.yield(op.rank(0) == 4 ? Dims{q[0], q[1], q[2], v[3]} : Dims{q[0], q[2], q[1] * v[3]});
  op.yield({k[0], k[1], length, k[3]});
  op.yield({v[0], v[1], length, v[3]}, op.type(2));
  op.yield({q[0], q[1], q[2], length});
}

}  // namespace

OperatorRows attention_operators() {
  return {
      {"Attention",
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
       "softcap "
       "softmax_precision",
       infer_attention},
  };
}

}  // namespace autotune::graph
