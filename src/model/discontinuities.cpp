#include "model/discontinuities.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "ir/block_product.h"
#include "ir/traverse.h"

namespace autotune::model {
namespace {

// Whether the two choices are the same where the comparison's sides are equal, as at an activation's joint.
bool is_joint(const Expr& choice, const Expr& comparison) {
  Expr moving = comparison->args[0], edge = comparison->args[1];
  if (moving->op == Op::kConstant) std::swap(moving, edge);
  // No rounding decides whether a number is NaN or infinite.
  if (!is_float(moving->dtype()) || moving == edge || (edge->op == Op::kConstant && std::isinf(edge->number)))
    return true;
  const auto at_edge = [&](const Expr& branch) {
    const Expr there =
        rewrite(branch, moving->op, [&](const Expr& part) { return part == moving ? edge : part; });
    return rewrite(there, Op::kMul, [](const Expr& product) {
      const bool vanishes = is_number(product->args[0], 0) || is_number(product->args[1], 0);
      return vanishes ? constant(0, product->dtype()) : product;
    });
  };
  const Expr a = at_edge(choice->args[1]), b = at_edge(choice->args[2]);
  // A Relu of float16 bends where its argument rounds to 0.
  constexpr double kLeastGap = 0x1p-24;
  const bool are_numbers = a->op == Op::kConstant && b->op == Op::kConstant && is_float(a->dtype());
  return are_numbers ? std::abs(a->number - b->number) < kLeastGap : a == b;
}

bool picks_across_gap(const Expr& choice) {
  return std::ranges::any_of(std::array{Op::kLess, Op::kLessEqual, Op::kEqual}, [&](Op op) {
    return !std::ranges::all_of(parts_of(choice->args[0], op),
                                [&](const Expr& each) { return is_joint(choice, each); });
  });
}

bool jumps(const Expr& expr) {
  const auto has = [&](Op op, const auto& is_jump) {
    return std::ranges::any_of(parts_of(expr, op), is_jump);
  };
  const auto leaves_floats = [](const Expr& e) {
    return e->args[0]->dtype() == DType::kBool || (is_float(e->args[0]->dtype()) && !is_float(e->dtype()));
  };
  const auto rounds = [](const Expr& e) {
    const auto function = static_cast<Function>(e->integer);
    return function == Function::kFloor || function == Function::kCeil;
  };
  return expr->dtype() == DType::kBool || has(Op::kCast, leaves_floats) || has(Op::kBitCast, leaves_floats) ||
         has(Op::kFunction, rounds) || has(Op::kSelect, picks_across_gap) ||
         !parts_of(expr, Op::kRemainder).empty() || !parts_of(expr, Op::kQuantize).empty();
}

}  // namespace

void mark_discontinuities(Model& model) {
  std::vector<bool> reaches_jump(model.arrays.size());
  for (Step& step : model.steps | std::views::reverse) {
    const Stage& last = step.compute.stages.back();
    // However a sum of integers is formed, it is exact.
    if ((step.task && is_integer(last.dtype())) || block_product_of(step.compute, last)) continue;
    step.needs_plain_sums =
        reaches_jump[step.arrays[step.output()]] || jumps(apply_tail(last.tail, last.body));
    // What a trained layer makes of its input is no whole number, so the search ends there.
    if (!step.needs_plain_sums || last.is_contraction() || step.compute.stages.size() > 1) continue;
    for (size_t id = 0; id < step.arrays.size(); ++id) {
      if (step.compute.tensors[id].is_argument()) reaches_jump[step.arrays[id]] = true;
    }
  }
}

}  // namespace autotune::model
