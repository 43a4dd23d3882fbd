// Linear quantisation, as QuantizeLinear and DequantizeLinear define it, for all the rows that need it.
#pragma once

#include "onnx/definition.h"
#include "onnx/inference.h"

namespace autotune::graph {

// In these, a scale is a float32. A zero point is of any integer type, or empty for none.

// saturate(round(quotient) + zero), with ties to even and a NaN as the least. The quotient is a float32, and
// the type an integer of at most 16 bits.
Expr quantized_quotient(const Expr& quotient, const Expr& zero, ElementType type);
// The same of x / scale.
Expr quantized(const Expr& x, const Expr& scale, const Expr& zero, ElementType type);
// x - zero of integers, as an int32.
Expr less_zero_point(const Expr& x, const Expr& zero);
// (x - zero) * scale, as a float32.
Expr dequantized(const Expr& x, const Expr& scale, const Expr& zero);

// Which elements of a tensor share a scale or a zero point. If there is only one of those, all do.
struct Granularity {
  int64_t axis = 0;
  int64_t block_size = 0;  // 0 if there is one for each place along the axis

  // Of the scales, where there are several.
  Shape parameter_shape(Shape tensor) const;
  // For `infer`. Throws InputError unless that input, if the node has it, suits a tensor of this shape.
  void check(Inference& op, size_t input, const Shape& tensor) const;
  // The scale or the zero point of the tensor's element at these indices. Empty if the field is null.
  Expr at(const FieldPtr& parameter, Indices indices) const;
};

// Of a QuantizeLinear or a DequantizeLinear.
Granularity granularity_of(const Operation& node);

}  // namespace autotune::graph
