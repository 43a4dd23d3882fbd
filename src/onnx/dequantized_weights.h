// A float MatMul or Gemm whose matrix is a DequantizeLinear of constant integers. It is calculated in float32
// as a product with weights in blocks (block_weights.h), so the weights stay as small as the file has them.
#pragma once

#include "onnx/expansion.h"

namespace autotune::graph {

// Not if both operands are bytes that suit an integer task.
bool has_dequantized_weights(const Graph& graph, const Operation& product);
void expand_dequantized_product(Expansion& op);

}  // namespace autotune::graph
