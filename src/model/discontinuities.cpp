#include "model/discontinuities.h"

#include <algorithm>
#include <ranges>

#include "ir/traverse.h"

namespace autotune::model {
namespace {

// A comparison that only picks between two floats is taken for the joint of an activation.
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
         has(Op::kFunction, rounds) || !parts_of(expr, Op::kRemainder).empty();
}

}  // namespace

void mark_discontinuities(Model& model) {
  std::vector<bool> reaches_jump(model.arrays.size());
  for (Step& step : model.steps | std::views::reverse) {
    const Stage& last = step.compute.stages.back();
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
