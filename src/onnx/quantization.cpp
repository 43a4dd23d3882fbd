#include "onnx/quantization.h"

namespace autotune::graph {

Expr quantized_quotient(const Expr& quotient, const Expr& zero, ElementType type) {
  const DType dtype = type.dtype();
  Expr whole =
      quantize(quotient, zero ? cast(zero, DType::kInt32) : integer_constant(0, DType::kInt32), dtype);
  if (type.narrow() == nullptr) return whole;
  const double largest = type.narrow()->largest;
  return min(max(whole, constant(is_unsigned(dtype) ? 0 : -largest - 1, dtype)), constant(largest, dtype));
}

Expr quantized(const Expr& x, const Expr& scale, const Expr& zero, ElementType type) {
  return quantized_quotient(cast(x, DType::kFloat32) / scale, zero, type);
}

Expr less_zero_point(const Expr& x, const Expr& zero) {
  return zero ? cast(x, DType::kInt32) - cast(zero, DType::kInt32) : cast(x, DType::kInt32);
}

Expr dequantized(const Expr& x, const Expr& scale, const Expr& zero) {
  return cast(less_zero_point(x, zero), DType::kFloat32) * scale;
}

Shape Granularity::parameter_shape(Shape tensor) const {
  if (block_size == 0) return {tensor[axis]};
  tensor[axis] = ceil_div(tensor[axis], block_size);
  return tensor;
}

void Granularity::check(Inference& op, size_t input, const Shape& tensor) const {
  if (!op.has(input) || count_of(op.shape(input)) == 1) return;
  require(axis < std::ssize(tensor), "input '{}' should have one element", op.value(input).name);
  const Shape expected = parameter_shape(tensor);
  op.require_same_shape(expected, op.shape(input),
                        fmt::format("input '{}' has the shape {}, but needs one element or the shape {}",
                                    op.value(input).name, list_text(op.shape(input)), list_text(expected)));
}

Expr Granularity::at(const FieldPtr& parameter, Indices indices) const {
  if (parameter == nullptr) return {};
  if (parameter->elements() == 1) return parameter->only_element();
  if (block_size == 0) return parameter->at({indices[axis]});
  indices[axis] = indices[axis] / block_size;
  return parameter->at(indices);
}

Granularity granularity_of(const Operation& node) {
  return {node.integer("axis", 0), node.integer("block_size", 0)};
}

}  // namespace autotune::graph
