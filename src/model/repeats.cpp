#include "model/repeats.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

namespace autotune::model {

void drop_repeated_glue(Model& model) {
  // Only arrays that one step writes, or none, hold the same whenever they are read.
  std::vector<int> writers(model.arrays.size());
  for (const Step& step : model.steps) ++writers[step.arrays[step.output()]];
  std::vector<bool> is_port(model.arrays.size());
  for (const Port& port : model.outputs) is_port[port.array] = true;
  const auto is_steady = [&](ArrayId array) { return array == kNoArray || writers[array] <= 1; };

  std::vector<ArrayId> first_like(model.arrays.size());
  std::iota(first_like.begin(), first_like.end(), 0);
  std::map<std::pair<uint64_t, std::vector<ArrayId>>, ArrayId> results;
  std::vector<Step> kept;
  for (Step& step : model.steps) {
    for (ArrayId& array : step.arrays) array = array != kNoArray ? first_like[array] : array;
    const ArrayId result = step.arrays[step.output()];
    if (!step.task && !is_port[result] && is_true(step.condition) &&
        std::ranges::all_of(step.arrays, is_steady)) {
      std::vector<ArrayId> sources = step.arrays;
      // A check stands only for a check.
      sources[step.output()] = static_cast<ArrayId>(model.arrays[result].role);
      first_like[result] =
          results.try_emplace({signature_of(step), std::move(sources)}, result).first->second;
    }
    if (first_like[result] == result) kept.push_back(std::move(step));
  }
  model.steps = std::move(kept);
  std::erase_if(model.assertions,
                [&](const Assertion& check) { return first_like[check.array] != check.array; });
}

}  // namespace autotune::model
