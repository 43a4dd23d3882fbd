#include "model/unrolling.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/interrupt.h"

namespace autotune::model {
namespace {

constexpr int64_t kMostUnrolledSteps = 200'000;

}  // namespace

void Unrolling::begin(const graph::Definition& op) {
  states_.clear();
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    op.results[i]->at = op.inputs[i]->at;
    states_.push_back(builder_.store_as_variable(*op.results[i]));
  }
  first_step_ = model_.steps.size();
}

void Unrolling::end(const graph::Definition& op) {
  const int64_t times = op.node.integer("times");
  std::vector<ArrayId> next;
  for (size_t i = 0; i < states_.size(); ++i)
    next.push_back(builder_.store_as_variable(*op.inputs[states_.size() + i]));
  const ArrayId outputs = store_at_time(*op.inputs.back(), *op.inputs[0], *op.results[0]);
  const std::vector<Step> body = varying_steps();
  graph::require(std::ssize(body) <= (kMostUnrolledSteps - std::ssize(model_.steps)) / times,
                 "its {} times take the model past the {} kernel calls that it may have", times,
                 kMostUnrolledSteps);

  std::vector<ArrayId> latest = next;
  for (int64_t time = 1; time < times; ++time) {
    throw_if_interrupted();
    std::map<ArrayId, ArrayId> renamed = {{outputs, outputs}};
    for (size_t i = 0; i < states_.size(); ++i) renamed[states_[i]] = latest[i];
    for (Step step : body) {
      const ArrayId written = step.arrays[step.output()];
      if (renamed.try_emplace(written, std::ssize(model_.arrays)).second)
        model_.arrays.push_back(model_.arrays[written]);
      for (ArrayId& array : step.arrays) {
        if (const auto found = renamed.find(array); found != renamed.end()) array = found->second;
      }
      model_.steps.push_back(std::move(step));
    }
    for (size_t i = 0; i < next.size(); ++i) latest[i] = renamed.at(next[i]);
  }
  for (size_t i = 1; i < latest.size(); ++i) builder_.read_from(latest[i], *op.results[i]);
}

ArrayId Unrolling::store_at_time(const Field& row, const Field& time, Field& whole) {
  builder_.leave_unwritten(whole);
  const Expr now = to_index(cast(time.only_element(), DType::kInt64), {0, whole.shape[0] - 1});
  builder_.update_in_place(whole, row.shape, {}, [&](const Field&, const Indices& place, const Indices&) {
    return Builder::Write{graph::operator+(Indices{now}, place), row.at(place)};
  });
  return whole.any_element()->tensor();
}

// The others only store something from outside the loop that the body was the first to need.
std::vector<Step> Unrolling::varying_steps() const {
  std::set<ArrayId> varying(states_.begin(), states_.end());
  std::vector<Step> steps;
  for (size_t s = first_step_; s < model_.steps.size(); ++s) {
    const Step& step = model_.steps[s];
    if (std::ranges::none_of(step.arrays, [&](ArrayId array) { return varying.contains(array); })) continue;
    varying.insert(step.arrays[step.output()]);
    steps.push_back(step);
  }
  return steps;
}

}  // namespace autotune::model
