#include "ops/operands.h"

#include <utility>

#include "ir/contraction.h"

namespace autotune {

ProductOperands::ProductOperands(Compute& compute, Tensor input, Tensor weights,
                                 const std::optional<IntegerOperands>& integers, const Channel& channel)
    : compute_(compute), is_integer_(integers.has_value()) {
  if (integers) {
    weights.dtype = integers->weight_dtype;
    weights.values = integers->weight_range;
  }
  input_ = compute.add(std::move(input));
  weights_ = compute.add(std::move(weights));
  const auto zero_of = [&](TensorId id, const Channel& along) {
    const Tensor& of = compute.tensors[id];
    const TensorId zero = compute.add({of.name + "_zero", {along.count}, Role::kConstant, of.dtype});
    return cast(compute.at(zero, {along.index}), DType::kInt32);
  };
  if (integers && integers->zero_point) input_zero_ = zero_of(input_, {0, 1});
  if (integers && integers->weight_zero_point) weight_zero_ = zero_of(weights_, channel);
}

Expr ProductOperands::input(const std::vector<Expr>& indices, const Expr& when) const {
  const Expr element = compute_.at(input_, indices, structural_zero(), when);
  return is_integer_ ? value_of({element, input_zero_}) : element;
}

Expr ProductOperands::weight(const std::vector<Expr>& indices) const {
  const Expr element = compute_.at(weights_, indices);
  return is_integer_ ? value_of({element, weight_zero_}) : element;
}

DType ProductOperands::result_type() const {
  return is_integer_ ? DType::kInt32 : compute_.tensors[input_].dtype;
}

}  // namespace autotune
