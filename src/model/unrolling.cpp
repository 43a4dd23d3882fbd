#include "model/unrolling.h"

#include <algorithm>
#include <map>
#include <set>

#include "onnx/open_extents.h"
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
  const Dim length = op.node.dim("times");
  const int64_t times = length.most();
  std::vector<ArrayId> next;
  for (size_t i = 0; i < states_.size(); ++i)
    next.push_back(builder_.store_as_variable(*op.inputs[states_.size() + i]));
  const ArrayId outputs = store_at_time(*op.inputs.back(), *op.inputs[0], *op.results[0]);
  std::set<ArrayId> last_states;
  for (size_t i = 1; i < states_.size() && !length.is_fixed(); ++i)
    last_states.insert(store_last(*op.inputs[states_.size() + i], *op.results[i]));
  const auto restrict_to = [&](int64_t time, Step& step) {
    const bool ends = last_states.contains(step.arrays[step.output()]);
    step.condition = all_of({step.condition, ends ? equal(length, time + 1) : less(time, length)});
  };
  std::vector<Step> body;
  for (Step* step : varying_steps()) {
    body.push_back(*step);
    restrict_to(0, *step);
  }
  graph::require(std::ssize(body) <= (kMostUnrolledSteps - std::ssize(model_.steps)) / times,
                 "its {} times take the model past the {} kernel calls that it may have", times,
                 kMostUnrolledSteps);

  std::vector<ArrayId> latest = next;
  for (int64_t time = 1; time < times; ++time) {
    throw_if_interrupted();
    std::map<ArrayId, ArrayId> renamed = {{outputs, outputs}};
    for (const ArrayId last : last_states) renamed[last] = last;
    for (size_t i = 0; i < states_.size(); ++i) renamed[states_[i]] = latest[i];
    for (Step step : body) {
      restrict_to(time, step);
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
  for (size_t i = 1; i < latest.size() && length.is_fixed(); ++i)
    builder_.read_from(latest[i], *op.results[i]);
}

ArrayId Unrolling::store_at_time(const Field& row, const Field& time, Field& whole) {
  builder_.leave_unwritten(whole);
  const Expr now = graph::index_below(cast(time.only_element(), DType::kInt64), whole.shape[0]);
  builder_.update_in_place(whole, row.shape, {}, [&](const Field&, const Indices& place, const Indices&) {
    return Builder::Write{graph::operator+(Indices{now}, place), row.at(place)};
  });
  return whole.any_element()->tensor();
}

// Where the call decides which time is the last. `last` is zeros until then.
ArrayId Unrolling::store_last(const Field& next, Field& last) {
  const ArrayId array = builder_.store_as_variable(last);
  builder_.update_in_place(last, last.shape, {}, [&](const Field&, const Indices& place, const Indices&) {
    return Builder::Write{place, next.at(place)};
  });
  return array;
}

// The others only store something from outside the loop that the body was the first to need.
std::vector<Step*> Unrolling::varying_steps() const {
  std::set<ArrayId> varying(states_.begin(), states_.end());
  std::vector<Step*> steps;
  for (size_t s = first_step_; s < model_.steps.size(); ++s) {
    Step& step = model_.steps[s];
    if (std::ranges::none_of(step.arrays, [&](ArrayId array) { return varying.contains(array); })) continue;
    varying.insert(step.arrays[step.output()]);
    steps.push_back(&step);
  }
  return steps;
}

}  // namespace autotune::model
