#include "schedule/word_coding.h"

#include <algorithm>
#include <utility>

namespace autotune {
namespace {

bool lies_within(const Range& inner, const Range& outer) {
  return inner.least >= outer.least && inner.most <= outer.most;
}

Range shifted(const Range& range, int64_t by) { return {range.least + by, range.most + by}; }

Range range_of_type(DType dtype) { return Tensor{.dtype = dtype}.range(); }

std::optional<WordCoding> coding_for(const Compute& compute, const IntegerFactor& factor, DType dtype) {
  WordCoding coding{factor, dtype};
  if (is_float(dtype)) return coding;
  const Range room = range_of_type(dtype);
  if (size_of(dtype) > 1) {
    coding.loses_zero = !is_number(factor.zero, 0);
    coding.range = range_of(compute, factor);
    return lies_within(coding.range, room) ? std::optional(coding) : std::nullopt;
  }
  const Tensor& tensor = compute.tensors[factor.load->tensor()];
  if (size_of(tensor.dtype) > 1 || tensor.dtype != factor.load->dtype()) return std::nullopt;
  if (!lies_within(tensor.range(), room)) coding.shift = room.least - range_of_type(tensor.dtype).least;
  coding.range = shifted(tensor.range(), coding.shift);
  if (!coding.is_padded()) return coding;
  const Range padding = shifted(range_of_value(compute, factor.zero), coding.shift);
  coding.range = {std::min(coding.range.least, padding.least), std::max(coding.range.most, padding.most)};
  const bool is_guarded_by_bounds = factor.load->guard() == tensor.contains(factor.load->indices());
  return is_guarded_by_bounds && lies_within(coding.range, room) ? std::optional(coding) : std::nullopt;
}

}  // namespace

Range range_of_value(const Compute& compute, const Expr& value) {
  if (value->op == Op::kConstant) return {value->integer, value->integer};
  const Expr& inner = value->op == Op::kCast ? value->args[0] : value;
  if (inner->op != Op::kLoad || !is_integer(inner->dtype()) || size_of(inner->dtype()) > 2)
    return range_of_type(DType::kInt32);
  const Tensor& tensor = compute.tensors[inner->tensor()];
  const bool is_as_stored = tensor.dtype == inner->dtype() && is_number(inner->fill(), 0);
  return is_as_stored ? tensor.range() : range_of_type(inner->dtype());
}

Range range_of(const Compute& compute, const IntegerFactor& factor) {
  const Range element = range_of_value(compute, factor.load);
  const Range zero = range_of_value(compute, factor.zero);
  return {std::min<int64_t>(element.least - zero.most, 0), std::max<int64_t>(element.most - zero.least, 0)};
}

std::optional<std::array<WordCoding, 2>> codings_for(const Compute& compute, const Stage& stage,
                                                     const DotInstruction& instruction) {
  std::optional<std::array<IntegerFactor, 2>> factors;
  if (!is_float(instruction.left)) {
    factors = integer_factors(stage);
  } else if (compute.math == Math::kBFloat16 && multiplies_float32(compute, stage) &&
             std::ranges::all_of(stage.body->args, [](const Expr& e) { return is_number(e->fill(), 0); })) {
    const Expr none = structural_zero(DType::kInt32);
    factors = {{{stage.body->args[0], none}, {stage.body->args[1], none}}};
  }
  if (!factors) return std::nullopt;
  auto& [first, second] = *factors;
  const auto rank = [&](const IntegerFactor& factor) {
    const Tensor& tensor = compute.tensors[factor.load->tensor()];
    return std::pair(!is_unsigned(tensor.dtype), tensor.is_constant());
  };
  if (rank(second) < rank(first)) std::swap(first, second);
  const std::optional<WordCoding> left = coding_for(compute, first, instruction.left);
  const std::optional<WordCoding> right = coding_for(compute, second, instruction.right);
  if (!left || !right) return std::nullopt;
  return std::array{*left, *right};
}

// The left operand of such an instruction is never negative.
bool may_saturate(const DotInstruction& instruction, const std::array<WordCoding, 2>& codings) {
  const int64_t most = 2 * codings[0].range.most;
  const Range& right = codings[1].range;
  return instruction.sums_in_16_bits &&
         !lies_within({most * std::min<int64_t>(right.least, 0), most * right.most},
                      range_of_type(DType::kInt16));
}

}  // namespace autotune
