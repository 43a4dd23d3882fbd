// Moves a quantised model's work onto its integers, however its file spells it.
//
// - A Conv, Gemm or MatMul of dequantised tensors takes the form of integer_sums.h.
// - A quantised Add of dequantised tensors is a QLinearAdd.
// - DequantizeLinear moves behind the nodes that only pick elements, and behind averages.
// - QuantizeLinear moves before a Concat, replaces a Relu or a Clip that its saturation makes idle, and
//   cancels a DequantizeLinear of the same scale and zero point.
// - Activations of int8 become uint8, for which CPUs have their instructions.
//
// Only the roundings of floats change: a sum that is exact, and one scale in place of three. What suits no
// rule stays as it is, and runs by its definition.
#pragma once

#include "onnx/graph.h"

namespace autotune::graph {

void prefer_integer_forms(Graph& graph);

}  // namespace autotune::graph
