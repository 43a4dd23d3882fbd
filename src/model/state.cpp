#include "model/state.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "model/affine.h"
#include "model/state_layout.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::model {
namespace {

// What a step's tensor touches, as offsets.
std::vector<Expr> offsets_in(const Step& step, TensorId id) {
  const Tensor& tensor = step.compute.tensors[id];
  if (tensor.placement) return {tensor.placement->offset_of(indices_of(axes_for(tensor.shape, "t")))};
  std::vector<Expr> offsets;
  for (const Stage& stage : step.compute.stages) {
    if (stage.output == id) offsets.push_back(stage.indices[0]);
    std::vector<Expr> loads = stage.loads();
    for (const Expr& index : stage.indices)
      std::ranges::copy(parts_of(index, Op::kLoad), std::back_inserter(loads));
    for (const Expr& load : loads) {
      if (load->tensor() == id) offsets.push_back(load->offset());
    }
  }
  return offsets;
}

// It stores each element where it read it, if its two arrays are one.
bool copies_in_place(const Step& step, ArrayId source) {
  const std::optional<Expr> read = step.source_of_copy();
  const Tensor& output = step.compute.tensors[step.output()];
  return read && step.arrays[(*read)->tensor()] == source &&
         (*read)->offset() == output.placement.value().offset_of(step.compute.stages[0].indices);
}

class StateBinder {
 public:
  StateBinder(Model& model, const State& state)
      : model_(model),
        input_(model.inputs[state.input]),
        output_(model.outputs[state.output]),
        capacity_(state.capacity),
        old_layout_(input_.shape, capacity_),
        new_layout_(output_.shape, capacity_) {}

  void run() && {
    const bool writes_in_place = lay_out_output();
    std::vector<Step> steps;
    for (Step& step : model_.steps) {
      if (redirect_reads(step, writes_in_place)) steps.push_back(std::move(step));
    }
    const ArrayId state = input_.array;
    model_.arrays[state].elements = product_of(capacity_);
    model_.arrays[output_.array].role = Role::kTemporary;
    if (snapshot_ != kNoArray)
      steps.insert(steps.begin(), copy(input_, state, capacity_, snapshot_, input_.shape));
    if (writes_in_place) {
      for (Step& step : steps) std::ranges::replace(step.arrays, output_.array, state);
    } else {
      steps.push_back(copy(output_, output_.array, output_.shape, state, capacity_));
    }
    model_.steps = std::move(steps);
    output_.array = state;
  }

 private:
  // Some of the old state that has been overwritten.
  struct Change {
    Range offsets;
    Expr condition;
  };

  // False, with nothing changed, if some step cannot take the layout.
  bool lay_out_output() {
    std::vector<std::pair<Step*, Step>> changed;
    for (Step& step : model_.steps) {
      if (std::ranges::count(step.arrays, output_.array) == 0) continue;
      std::optional<Step> anew = new_layout_.applied(step, output_.array);
      if (!anew) return false;
      changed.emplace_back(&step, std::move(*anew));
    }
    for (auto& [step, anew] : changed) *step = std::move(anew);
    return true;
  }

  // Makes it read the old state in place if it can, and else from the snapshot. False if it is not needed.
  bool redirect_reads(Step& step, bool writes_in_place) {
    const bool writes = writes_in_place && step.arrays[step.output()] == output_.array;
    const bool reads = std::ranges::count(step.arrays, input_.array) > 0;
    std::optional<Step> in_place = reads ? old_layout_.applied(step, input_.array) : std::nullopt;
    if (writes && in_place && copies_in_place(*in_place, input_.array) && !reads_a_change(*in_place))
      return false;
    // Its own changes count too, as a kernel promises no order and may calculate an element twice.
    if (writes) note_changes(step);
    if (in_place && !reads_a_change(*in_place)) {
      step = std::move(*in_place);
    } else if (reads) {
      std::ranges::replace(step.arrays, input_.array, snapshot());
    }
    return true;
  }

  void note_changes(const Step& step) {
    for (const Expr& offset : offsets_in(step, step.output())) {
      if (!old_layout_.is_spare(offset)) changes_.push_back({offset->range, step.condition});
    }
  }

  bool reads_a_change(const Step& step) const {
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      if (step.arrays[id] != input_.array) continue;
      for (const Expr& offset : offsets_in(step, id)) {
        const auto meets = [&](const Change& change) {
          return change.offsets.least <= offset->range.most && offset->range.least <= change.offsets.most &&
                 change.condition != logical_not(step.condition) &&
                 step.condition != logical_not(change.condition);
        };
        if (std::ranges::any_of(changes_, meets)) return true;
      }
    }
    return false;
  }

  ArrayId snapshot() {
    if (snapshot_ == kNoArray) {
      snapshot_ = static_cast<ArrayId>(model_.arrays.size());
      model_.arrays.push_back({input_.name, input_.elements(), input_.dtype});
    }
    return snapshot_;
  }

  // Of a port's elements, between the corners of two dense arrays.
  Step copy(const Port& port, ArrayId from, const Shape& from_shape, ArrayId to,
            const Shape& to_shape) const {
    Step step{port.name};
    Stage stage{.spatial = axes_for(port.shape)};
    stage.indices = indices_of(stage.spatial);
    const Expr offset = dense_placement(from_shape).offset_of(stage.indices);
    stage.body = adopt_arrays(step, model_.arrays,
                              load(from, {offset}, Expr::boolean(true), structural_zero(port.dtype)));
    stage.output =
        step.compute.add({"out", port.shape, Role::kOutput, port.dtype, dense_placement(to_shape)});
    step.arrays.push_back(to);
    step.compute.stages.push_back(std::move(stage));
    return step;
  }

  Model& model_;
  const Port& input_;
  Port& output_;
  Shape capacity_;
  StateLayout old_layout_;
  StateLayout new_layout_;
  std::vector<Change> changes_;
  ArrayId snapshot_ = kNoArray;
};

[[noreturn]] void refuse_state(const Port& output, const Port& input, std::string_view reason) {
  throw InputError(
      printable(fmt::format("--state: the output '{}' cannot share memory with the input '{}': {}",
                            output.name, input.name, reason)));
}

Shape capacity_for(const Port& output, const Port& input) {
  if (output.type() != input.type())
    refuse_state(output, input,
                 fmt::format("they are of {} and {}", name_of(output.type()), name_of(input.type())));
  if (bits_of(input.type()) < 8) refuse_state(output, input, "their elements share bytes");
  const std::string shapes = fmt::format("their shapes are {} and {}", graph::list_text(output.shape),
                                         graph::list_text(input.shape));
  if (output.shape.size() != input.shape.size()) refuse_state(output, input, shapes);
  Shape capacity = input.shape;
  bool grows = false;
  for (size_t axis = 0; axis < capacity.size(); ++axis) {
    const Dim &before = input.shape[axis], &after = output.shape[axis];
    if (before == after) continue;
    if (after.least() > before.most() || before.least() > after.most())
      refuse_state(output, input,
                   shapes + ", so the one is never fit to be the other. An axis that grows needs a range");
    if (std::exchange(grows, true)) refuse_state(output, input, shapes + ", and only one axis may grow");
    capacity[axis] = std::max(before.most(), after.most());
  }
  return capacity;
}

void add_state(Model& model, size_t output, size_t input) {
  const Port &made = model.outputs[output], &taken = model.inputs[input];
  for (const State& other : model.states) {
    if (other.input == input && other.output == output) return;
    if (other.input == input || other.output == output)
      refuse_state(made, taken, "one of them is in another pair");
  }
  if (std::ranges::count(model.scalar_sizes, input, &ScalarSize::input) > 0)
    refuse_state(made, taken, "the input decides a branch, and so must be given with each call");
  model.states.push_back({input, output, capacity_for(made, taken)});
}

// What the `*` stands for, if the name fits the pattern.
std::optional<std::string_view> starred_part(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return name == pattern ? std::optional<std::string_view>("") : std::nullopt;
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return name.substr(star, name.size() + 1 - pattern.size());
}

[[noreturn]] void refuse_port_name(const std::string& name, const std::vector<Port>& ports,
                                   const std::string& kind) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(printable(port.name));
  throw InputError(printable(fmt::format("--state: the model has no {} '{}'", kind, name)),
                   spelling_hint(name, names, kind + "s"));
}

void add_states(Model& model, const std::string& flag) {
  const size_t equals = flag.find('=');
  const std::string outputs = flag.substr(0, equals),
                    inputs = equals != std::string::npos ? flag.substr(equals + 1) : "";
  const auto stars = std::ranges::count(outputs, '*');
  if (outputs.empty() || inputs.empty() || stars > 1 || stars != std::ranges::count(inputs, '*')) {
    throw InputError(printable(fmt::format(
                         "--state: '{}' is not OUTPUT=INPUT, with one * on both sides or on neither", flag)),
                     "as in --state 'present.*=past_key_values.*'");
  }
  bool matched = false;
  for (size_t output = 0; output < model.outputs.size(); ++output) {
    const std::optional<std::string_view> part = starred_part(model.outputs[output].name, outputs);
    if (!part) continue;
    std::string name = inputs;
    if (stars > 0) name.replace(name.find('*'), 1, *part);
    const auto input = std::ranges::find(model.inputs, name, &Port::name);
    if (input == model.inputs.end()) refuse_port_name(name, model.inputs, "input");
    add_state(model, output, input - model.inputs.begin());
    matched = true;
  }
  if (!matched) refuse_port_name(outputs, model.outputs, "output");
}

}  // namespace

void bind_state(Model& model, std::span<const std::string> flags) {
  for (const std::string& flag : flags) add_states(model, flag);
  std::ranges::sort(model.states, {}, &State::input);
  for (const State& state : model.states) StateBinder(model, state).run();
}

}  // namespace autotune::model
