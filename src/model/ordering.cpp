#include "model/ordering.h"

#include <algorithm>

namespace autotune::model {
namespace {

constexpr size_t kMostPassed = 8;
constexpr int64_t kLeastRatio = 2;  // of its result to those of the steps that it passes

ArrayId result_of(const Step& step) { return step.arrays[step.output()]; }

bool touches(const Step& step, ArrayId array) { return std::ranges::count(step.arrays, array) > 0; }

bool may_pass(const Model& model, const Step& step, const Step& next) {
  return !touches(next, result_of(step)) && !touches(step, result_of(next)) &&
         step.condition == next.condition &&
         model.arrays[result_of(step)].bytes().most() / kLeastRatio >=
             model.arrays[result_of(next)].bytes().most();
}

}  // namespace

void bring_readers_near(Model& model) {
  std::vector<Step>& steps = model.steps;
  for (size_t s = steps.size(); s-- > 0;) {
    size_t reader = s + 1;
    while (reader < steps.size() && reader - s <= kMostPassed && may_pass(model, steps[s], steps[reader]))
      ++reader;
    if (reader == steps.size() || steps[s].is_update() || !touches(steps[reader], result_of(steps[s])) ||
        result_of(steps[reader]) == result_of(steps[s]))
      continue;
    const auto first = steps.begin() + static_cast<ptrdiff_t>(s);
    std::rotate(first, first + 1, steps.begin() + static_cast<ptrdiff_t>(reader));
  }
}

}  // namespace autotune::model
