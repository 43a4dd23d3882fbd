#include "model/steps.h"

#include <algorithm>

#include "ir/traverse.h"
#include "schedule/nest.h"

namespace autotune::model {

bool Step::is_elementwise_glue() const {
  return !task && !is_update() && compute.stages.size() == 1 && compute.stages[0].reduce.empty() &&
         compute.stages[0].tail == reduced() &&
         std::ranges::count_if(compute.tensors, [](const Tensor& t) { return t.placement.has_value(); }) == 1;
}

Expr adopt_arrays(Step& step, const std::vector<Array>& arrays, const Expr& expr) {
  const auto tensor_for = [&](ArrayId id) {
    for (TensorId known = 0; known < std::ssize(step.arrays); ++known) {
      if (step.arrays[known] == id && !step.compute.tensors[known].placement) return known;
    }
    step.arrays.push_back(id);
    // Never as a constant, which the scheduler might pack ahead by indices that come only with the call.
    return step.compute.add(
        {"in" + std::to_string(step.arrays.size()), {arrays[id].elements}, Role::kInput, arrays[id].dtype});
  };
  return rewrite(expr, Op::kLoad, [&](const Expr& old) {
    return load(tensor_for(old->tensor()), old->indices(), old->guard(), old->fill());
  });
}

int length_of(const Expr& formula) {
  return operations_in(formula) + static_cast<int>(parts_of(formula, Op::kLoad).size());
}

}  // namespace autotune::model
