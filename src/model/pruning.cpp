#include "model/pruning.h"

#include <algorithm>

#include "ir/elements.h"
#include "ir/traverse.h"

namespace autotune::model {
namespace {

bool has_window(const Task& task) {
  return task.definition.at("op") == Json("conv") &&
         std::ranges::any_of(task.definition.at("kernel").as_array(),
                             [](const Json& taps) { return taps != Json(1); });
}

bool is_pruned(const Array& array) {
  if (array.data == nullptr || !is_float(array.dtype)) return false;
  const std::vector<float> weights = Elements(array.dtype, array.data).floats();
  return 4 * std::ranges::count(weights, 0.0F) > std::ssize(weights);
}

}  // namespace

void mark_pruned_convolutions(Model& model) {
  for (Step& step : model.steps) {
    if (!step.task || !has_window(*step.task)) continue;
    for (const Expr& load : parts_of(step.compute.stages.back().body, Op::kLoad)) {
      const ArrayId array = step.arrays[load->tensor()];
      step.is_pruned |= array != kNoArray && is_pruned(model.arrays[array]);
    }
  }
}

}  // namespace autotune::model
