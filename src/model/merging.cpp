#include "model/merging.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/affine.h"
#include "model/equal_extents.h"
#include "schedule/inlining.h"
#include "support/interrupt.h"

namespace autotune::model {
namespace {

// A load by which glue reads each element of a temporary array exactly once.
struct WholeRead {
  const Step* glue = nullptr;
  Expr load;
  ArrayId source = kNoArray;
  OneToOne access;

  // Where the glue stores what it reads at this offset of the source.
  Expr destination_of(const Expr& offset) const {
    const Placement& placement = glue->compute.tensors[glue->output()].placement.value();
    return substitute(placement.offset_of(glue->compute.stages[0].indices), access.point_at(offset));
  }

  // Each element goes to the offset that it came from.
  bool keeps_offsets() const {
    const Placement& placement = glue->compute.tensors[glue->output()].placement.value();
    return load->offset() == placement.offset_of(glue->compute.stages[0].indices);
  }

  ArrayId destination() const { return glue->arrays[glue->output()]; }
};

// The array's maker may have spelled the extents otherwise than its reader.
std::optional<OneToOne> one_to_one(Expr offset, std::vector<Axis> axes, const Dim& elements,
                                   const std::vector<SizeRule>& rules) {
  if (volume(axes) == elements) return OneToOne::of(offset, std::move(axes), elements);
  for (Axis& axis : axes) {
    const Dims formulas = formulas_equal_to(axis.extent, rules);
    const auto fitting = std::ranges::find_if(formulas, [&](const Dim& extent) {
      return extent.least() >= 0 && extent != 0 && elements.is_multiple_of(extent);
    });
    if (fitting == formulas.end()) return std::nullopt;
    if (*fitting == axis.extent) continue;
    axis.extent = *fitting;
    offset = substitute(offset, {{axis.name, axis.index()}});
  }
  return OneToOne::of(offset, std::move(axes), elements);
}

std::optional<WholeRead> whole_read(const Model& model, const Step& glue, const Expr& load) {
  const ArrayId source = glue.arrays[load->tensor()];
  if (model.arrays[source].role != Role::kTemporary || !is_true(load->guard())) return std::nullopt;
  const std::optional<OneToOne> access =
      one_to_one(load->offset(), glue.compute.stages[0].spatial, model.arrays[source].elements, model.rules);
  return access ? std::optional(WholeRead{&glue, load, source, *access}) : std::nullopt;
}

// Makes a tensor that lies in the source lie in the destination instead. False if its kernel would suffer.
bool follow(const WholeRead& read, const Array& destination, Step& step, TensorId id) {
  Tensor& tensor = step.compute.tensors[id];
  step.arrays[id] = read.destination();
  tensor.dtype = destination.dtype;
  if (!tensor.placement && tensor.elements() == destination.elements && read.keeps_offsets()) return true;
  if (tensor.placement) {
    const std::vector<Axis> axes = axes_for(tensor.shape, "t");
    const Expr offset = read.destination_of(tensor.placement->offset_of(indices_of(axes)));
    tensor.placement = placement_of(offset, axes, destination.elements);
    return tensor.placement && keeps_rows_whole(*tensor.placement, tensor.shape);
  }
  const Tensor source = tensor;
  tensor.shape = {destination.elements};
  bool stays_even = true;
  for (Stage& stage : step.compute.stages) {
    const auto moved_offset = [&](const Expr& old) {
      const Expr offset = read.destination_of(old);
      stays_even &= divisions_in(offset) <= divisions_in(old);
      for (const Axis& axis : stage.spatial)
        stays_even &= slope(old, axis.name) != 1 || slope(offset, axis.name) == 1;
      return offset;
    };
    const auto moved = [&](const Expr& old) {
      return old->tensor() == id ? load(id, {moved_offset(old->offset())}, old->guard(), old->fill()) : old;
    };
    stage.body = rewrite(stage.body, Op::kLoad, moved);
    stage.tail = rewrite(stage.tail, Op::kLoad, moved);
    if (!stage.is_update()) continue;
    Expr& target = stage.indices[0];
    target = rewrite(target, Op::kLoad, moved);
    if (stage.output != id) continue;
    // An offset that stores nothing here might be in range there.
    stays_even &= is_true(source.contains({target}));
    target = moved_offset(target);
  }
  return stays_even;
}

// Whether the tail's loads keep the kernel's loops as they are. Those of some tasks divide anyway, to find a
// channel.
bool suits(const Step& step, const Expr& tail) {
  if (step.task && divisions_in(step.task->compute.stages.back().tail) > 0) return true;
  const std::vector<Axis>& axes = step.compute.stages.back().spatial;
  const auto last = std::find_if(axes.rbegin(), axes.rend(), [](const Axis& a) { return a.extent != 1; });
  return divisions_in(tail) == 0 && std::ranges::all_of(parts_of(tail, Op::kLoad), [&](const Expr& load) {
           const int64_t stride = last == axes.rend() ? 0 : slope(load->offset(), last->name).value_or(-1);
           return stride == 0 || stride == 1;
         });
}

std::optional<Step> with_tail(const Model& model, Step step, const WholeRead& read) {
  const Step& glue = *read.glue;
  const Expr& body = glue.compute.stages[0].body;
  const Array& destination = model.arrays[read.destination()];
  const DType between = model.arrays[read.source].dtype;
  const auto reads_source = [&](const Expr& load) { return glue.arrays[load->tensor()] == read.source; };
  if (!parts_of(body, Op::kToIndex).empty() ||
      std::ranges::count_if(parts_of(body, Op::kLoad), reads_source) != 1)
    return std::nullopt;
  Stage& stage = step.compute.stages.back();
  if (length_of(body) + length_of(stage.tail) + length_of(stage.body) > kLongestFormula) return std::nullopt;

  // The variable keeps the source's place while loads change from the glue's tensors to the step's.
  const Expr of_arrays =
      rewrite(forwarded(body, read.load, reduced(between), between), Op::kLoad, [&](const Expr& old) {
        return load(glue.arrays[old->tensor()], old->indices(), old->guard(), old->fill());
      });
  const Expr offset = step.compute.tensors[step.output()].placement.value().offset_of(stage.indices);
  const Expr tail = substitute(of_arrays, read.access.point_at(offset));
  if (!suits(step, tail) || !follow(read, destination, step, step.output())) return std::nullopt;
  stage.tail =
      apply_tail(adopt_arrays(step, model.arrays, tail), cast(stored_value(stage), arithmetic_type(between)));
  return step;
}

// Whether `step` runs in no call that leaves `other` out.
bool runs_only_with(const Step& step, const Step& other) {
  const std::vector<Expr> known = conjuncts(step.condition);
  return std::ranges::all_of(conjuncts(other.condition),
                             [&](const Expr& condition) { return std::ranges::count(known, condition) > 0; });
}

class Merger {
 public:
  explicit Merger(Model& model) : model_(model), users_(model.arrays.size()), updates_(model.arrays.size()) {
    for (Step& step : model.steps) enlist(step);
  }

  void run() && {
    for (Step& step : model_.steps) {
      throw_if_interrupted();
      if (step.is_elementwise_glue()) merge(step);
    }
    std::erase_if(model_.steps, [](const Step& step) { return step.arrays.empty(); });
  }

 private:
  void merge(Step& glue) {
    const Expr body = glue.compute.stages[0].body;
    std::map<Step*, WholeRead, std::greater<>> writers;
    for (const Expr& load : parts_of(body, Op::kLoad)) {
      const std::optional<WholeRead> read = whole_read(model_, glue, load);
      if (!read) continue;
      if (load == body && move_source(*read)) return replace(glue, {});
      if (Step* writer = sole_writer(*read)) writers.emplace(writer, *read);
    }
    // The latest first: if the glue is a group's followers, that is its anchor.
    for (const auto& [writer, read] : writers) {
      if (std::optional<Step> merged = with_tail(model_, *writer, read)) {
        replace(glue, std::move(*merged));
        return replace(*writer, {});
      }
    }
  }

  bool move_source(const WholeRead& copy) {
    const Array& destination = model_.arrays[copy.destination()];
    if (model_.arrays[copy.source].dtype != destination.dtype || copy.load->type != Type(destination.dtype))
      return false;
    // The two must hold the same for as long as the source is used.
    const Step* last_user = *users_[copy.source].rbegin();
    if (is_updated(copy.source, copy.glue, last_user) || is_updated(copy.destination(), copy.glue, last_user))
      return false;
    std::map<Step*, Step> changed;
    for (Step* step : users_[copy.source]) {
      if (step == copy.glue) continue;
      if (!runs_only_with(*step, *copy.glue)) return false;
      Step& anew = changed[step] = *step;
      for (TensorId id = 0; id < std::ssize(step->arrays); ++id) {
        if (step->arrays[id] == copy.source && !follow(copy, destination, anew, id)) return false;
      }
    }
    for (auto& [step, anew] : changed) replace(*step, std::move(anew));
    return true;
  }

  // The one other step that touches the source, if it writes all of it and can wait until the glue's turn.
  Step* sole_writer(const WholeRead& read) const {
    const std::set<Step*>& users = users_[read.source];
    if (users.size() != 2) return nullptr;
    Step* writer = *users.begin() != read.glue ? *users.begin() : *users.rbegin();
    if (writer->condition != read.glue->condition) return nullptr;
    const bool writes_all =
        std::ranges::count(writer->arrays, read.source) == 1 &&
        writer->arrays[writer->output()] == read.source &&
        writer->compute.tensors[writer->output()].elements() == model_.arrays[read.source].elements;
    const auto changes = [&](ArrayId array) {
      return array != kNoArray && is_updated(array, writer, read.glue);
    };
    return writes_all && !writer->is_update() && std::ranges::none_of(writer->arrays, changes) ? writer
                                                                                               : nullptr;
  }

  // By a step that is later than `after`, and no later than `last`.
  bool is_updated(ArrayId array, const Step* after, const Step* last) const {
    const auto next = updates_[array].upper_bound(after);
    return next != updates_[array].end() && *next <= last;
  }

  void enlist(Step& step) {
    for (const ArrayId array : step.arrays) {
      if (array != kNoArray) users_[array].insert(&step);
    }
    if (!step.arrays.empty() && step.is_update()) updates_[step.arrays[step.output()]].insert(&step);
  }

  // An empty step is one that is no longer needed.
  void replace(Step& step, Step anew) {
    for (const ArrayId array : step.arrays) {
      if (array == kNoArray) continue;
      users_[array].erase(&step);
      updates_[array].erase(&step);
    }
    step = std::move(anew);
    enlist(step);
  }

  Model& model_;
  std::vector<std::set<Step*>> users_;          // by array
  std::vector<std::set<const Step*>> updates_;  // by array
};

void remove_unread(Model& model) {
  std::vector<bool> is_read(model.arrays.size());
  for (const Port& port : model.outputs) is_read[port.array] = true;
  for (const Assertion& assertion : model.assertions) is_read[assertion.array] = true;
  std::vector<Step> kept;
  for (auto step = model.steps.rbegin(); step != model.steps.rend(); ++step) {
    if (!is_read[step->arrays[step->output()]]) continue;
    for (const ArrayId array : step->arrays) {
      if (array != kNoArray) is_read[array] = true;
    }
    kept.push_back(std::move(*step));
  }
  model.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  for (size_t array = 0; array < is_read.size(); ++array) {
    if (!is_read[array]) model.arrays[array].data.reset();
  }
}

}  // namespace

void merge_steps(Model& model) {
  remove_unread(model);
  Merger(model).run();
}

}  // namespace autotune::model
