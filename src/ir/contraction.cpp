#include "ir/contraction.h"

#include <algorithm>

#include "ir/traverse.h"

namespace autotune {

bool is_contraction(const std::vector<Axis>& reduce, Reduction reduction, const Expr& body) {
  const bool multiplies = body->op == Op::kMul || (body->op == Op::kDot && body->args.size() == 2);
  return !reduce.empty() && reduction == Reduction::kSum && multiplies && body->args[0]->op == Op::kLoad &&
         body->args[1]->op == Op::kLoad;
}

bool multiplies_float32(const Compute& compute, const Stage& stage) {
  return stage.is_contraction() && std::ranges::all_of(stage.body->args, [&](const Expr& operand) {
           return compute.tensors[operand->tensor()].dtype == DType::kFloat32;
         });
}

std::optional<std::array<IntegerFactor, 2>> integer_factors(const Stage& stage) {
  const Expr& body = stage.body;
  if (stage.reduce.empty() || stage.reduction != Reduction::kSum || body->op != Op::kMul ||
      body->type != DType::kInt32)
    return std::nullopt;
  std::array<IntegerFactor, 2> factors;
  for (size_t side = 0; side < 2; ++side) {
    const Expr& written = body->args[side];
    const Expr inner = written->op == Op::kSelect ? written->args[1] : written;
    const bool has_zero = inner->op == Op::kSub;
    const Expr element = has_zero ? inner->args[0] : inner;
    if (element->op != Op::kCast || element->args[0]->op != Op::kLoad) return std::nullopt;
    const IntegerFactor factor{element->args[0], has_zero ? inner->args[1] : structural_zero(DType::kInt32)};
    const auto enters = [&](const Axis& axis) { return depends_on(factor.zero, axis.name); };
    const bool is_absent_alike =
        written->op == Op::kSelect
            ? written->args[0] == factor.load->guard() && is_number(written->args[2], 0)
            : is_true(factor.load->guard()) || (!has_zero && is_number(factor.load->fill(), 0));
    if (!is_integer(factor.load->dtype()) || !is_absent_alike || std::ranges::any_of(stage.reduce, enters))
      return std::nullopt;
    factors[side] = factor;
  }
  return factors;
}

Expr value_of(const IntegerFactor& factor) {
  // Of a window that meets only padding, no load is left.
  if (factor.load->op != Op::kLoad) return structural_zero(DType::kInt32);
  Expr element = cast(factor.load, DType::kInt32);
  if (is_number(factor.zero, 0)) return element;
  return select(factor.load->guard(), element - factor.zero, structural_zero(DType::kInt32));
}

ContractionAxes contraction_axes(const std::vector<Axis>& spatial, const Expr& left, const Expr& right) {
  ContractionAxes axes;
  for (const Axis& axis : spatial) {
    const bool in_left = depends_on(left, axis.name);
    (in_left && depends_on(right, axis.name) ? axes.shared : axes.own[in_left ? 0 : 1]).push_back(axis);
  }
  return axes;
}

}  // namespace autotune
