// The rules of integer_forms.h for convolutions and matrix products, and what they share with the others.
#pragma once

#include <optional>

#include "onnx/integer_sums.h"
#include "onnx/rewriter.h"

namespace autotune::graph {

// Nothing unless a DequantizeLinear makes the float32s, from bytes and one float32 scale.
std::optional<QuantizedValue> dequantized_from(const Rewriter& graph, ValueId real);

// The zero point that goes with bytes of that type once their sign is flipped. It may be absent.
ValueId flipped_zero_point(Rewriter& graph, ValueId zero, ElementType type);

// For a ConvInteger or a MatMulInteger: the same sums, of operands that suit the kernels. The node has no
// zero point that is 0, and the attribute `weight_limit` if its weights' magnitudes are known to be small.
ValueId tidy_integer_product(Rewriter& graph, const Operation& node);

// For a Conv, a Gemm or a MatMul: its result from int32 sums, or kAbsent if it is not of that kind.
ValueId product_from_integers(Rewriter& graph, const Operation& node);

}  // namespace autotune::graph
