#include "model/merging.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/affine.h"
#include "support/interrupt.h"

namespace autotune::model {
namespace {

bool is_elementwise_glue(const Step& step) {
  return !step.task && step.compute.stages.size() == 1 && step.compute.stages[0].reduce.empty() &&
         step.compute.stages[0].tail == reduced() &&
         std::ranges::count_if(step.compute.tensors,
                               [](const Tensor& t) { return t.placement.has_value(); }) == 1;
}

// A load by which glue reads each element of a temporary array exactly once.
struct Passage {
  const Step* glue = nullptr;
  Expr load;
  ArrayId source = kNoArray;
  std::vector<Axis> axes;  // the glue's, in the source's order

  // The glue's axes, for the point at which it reads this offset of the source.
  Bindings point_at(const Expr& offset) const {
    const std::vector<Expr> values = delinearize(offset, axes);
    Bindings point;
    for (size_t a = 0; a < axes.size(); ++a) point.emplace_back(axes[a].name, values[a]);
    return point;
  }

  // Where the glue stores what it reads there.
  Expr destination_of(const Expr& offset) const {
    const Placement& placement = glue->compute.tensors[glue->output()].placement.value();
    return substitute(placement.offset_of(glue->compute.stages[0].indices), point_at(offset));
  }

  ArrayId destination() const { return glue->arrays[glue->output()]; }
};

std::optional<Passage> passage_of(const Model& model, const Step& glue, const Expr& load) {
  Passage passage{&glue, load, glue.arrays[load->tensor()], glue.compute.stages[0].spatial};
  const Array& source = model.arrays[passage.source];
  if (source.role != Role::kTemporary || !is_true(load->guard()) || volume(passage.axes) != source.elements)
    return std::nullopt;
  std::ranges::stable_sort(passage.axes, std::greater(), [&](const Axis& axis) {
    return axis.extent == 1 ? source.elements : slope(load->offset(), axis.name).value_or(0);
  });
  return linearize(indices_of(passage.axes), passage.axes) == load->offset() ? std::optional(passage)
                                                                             : std::nullopt;
}

// Makes a tensor that lies in the source lie in the destination instead. False if its kernel would suffer.
bool follow(const Passage& passage, const Array& destination, Step& step, TensorId id) {
  Tensor& tensor = step.compute.tensors[id];
  step.arrays[id] = passage.destination();
  tensor.dtype = destination.dtype;
  if (tensor.placement) {
    const std::vector<Axis> axes = axes_for(tensor.shape, "t");
    const Expr offset = passage.destination_of(tensor.placement->offset_of(indices_of(axes)));
    tensor.placement = placement_of(offset, axes, destination.elements);
    return tensor.placement && keeps_rows_whole(*tensor.placement, tensor.shape);
  }
  tensor.shape = {destination.elements};
  bool stays_even = true;
  for (Stage& stage : step.compute.stages) {
    const auto moved = [&](const Expr& old) {
      if (old->tensor() != id) return old;
      const Expr offset = passage.destination_of(old->offset());
      stays_even &= divisions_in(offset) <= divisions_in(old->offset());
      for (const Axis& axis : stage.spatial)
        stays_even &= slope(old->offset(), axis.name) != 1 || slope(offset, axis.name) == 1;
      return load(id, {offset}, old->guard(), old->fill());
    };
    stage.body = rewrite(stage.body, Op::kLoad, moved);
    stage.tail = rewrite(stage.tail, Op::kLoad, moved);
  }
  return stays_even;
}

std::optional<Step> with_tail(const Model& model, Step step, const Passage& passage) {
  const Step& glue = *passage.glue;
  const Expr& body = glue.compute.stages[0].body;
  const Array& destination = model.arrays[passage.destination()];
  const DType between = model.arrays[passage.source].dtype;
  const auto reads_source = [&](const Expr& load) { return glue.arrays[load->tensor()] == passage.source; };
  // A cast to 16 bits must still round.
  if ((between != DType::kFloat32 && between != destination.dtype) || !parts_of(body, Op::kToIndex).empty() ||
      std::ranges::count_if(parts_of(body, Op::kLoad), reads_source) != 1) {
    return std::nullopt;
  }
  const Stage& stage = step.compute.stages.back();
  if (length_of(body) + length_of(stage.tail) + length_of(stage.body) > kLongestFormula) return std::nullopt;
  const Expr of_arrays = rewrite(body, Op::kLoad, [&](const Expr& old) {
    return reads_source(old) ? reduced()
                             : load(glue.arrays[old->tensor()], old->indices(), old->guard(), old->fill());
  });
  const Expr offset = step.compute.tensors[step.output()].placement.value().offset_of(stage.indices);
  const Expr tail = substitute(of_arrays, passage.point_at(offset));
  const auto last =
      std::find_if(stage.spatial.rbegin(), stage.spatial.rend(), [](const Axis& a) { return a.extent > 1; });
  for (const Expr& load : parts_of(tail, Op::kLoad)) {
    const int64_t stride = last == stage.spatial.rend() ? 0 : slope(load->offset(), last->name).value_or(-1);
    if (stride != 0 && stride != 1) return std::nullopt;
  }
  if (divisions_in(tail) > 0 || !follow(passage, destination, step, step.output())) return std::nullopt;
  const Expr adopted = adopt_arrays(step, model.arrays, tail);
  step.compute.stages.back().tail = apply_tail(adopted, stage.tail);
  return step;
}

class Merger {
 public:
  explicit Merger(Model& model) : model_(model), users_(model.arrays.size()) {
    for (Step& step : model.steps) enlist(step);
  }

  void run() && {
    for (Step& step : model_.steps) {
      throw_if_interrupted();
      if (is_elementwise_glue(step)) merge(step);
    }
    std::erase_if(model_.steps, [](const Step& step) { return step.arrays.empty(); });
  }

 private:
  void merge(Step& glue) {
    const Expr body = glue.compute.stages[0].body;
    for (const Expr& load : parts_of(body, Op::kLoad)) {
      const std::optional<Passage> passage = passage_of(model_, glue, load);
      if (!passage) continue;
      if (load == body && move_source(*passage)) return replace(glue, {});
      Step* writer = sole_writer(*passage);
      if (std::optional<Step> merged =
              writer != nullptr ? with_tail(model_, *writer, *passage) : std::nullopt) {
        replace(glue, std::move(*merged));
        return replace(*writer, {});
      }
    }
  }

  bool move_source(const Passage& copy) {
    const Array& destination = model_.arrays[copy.destination()];
    if (model_.arrays[copy.source].dtype != destination.dtype) return false;
    std::map<Step*, Step> changed;
    for (Step* step : users_[copy.source]) {
      if (step == copy.glue) continue;
      Step& anew = changed[step] = *step;
      for (TensorId id = 0; id < std::ssize(step->arrays); ++id) {
        if (step->arrays[id] == copy.source && !follow(copy, destination, anew, id)) return false;
      }
    }
    for (auto& [step, anew] : changed) replace(*step, std::move(anew));
    return true;
  }

  // The one other step that touches the source, if it writes all of it and can wait until the glue's turn.
  Step* sole_writer(const Passage& passage) const {
    const std::set<Step*>& users = users_[passage.source];
    if (users.size() != 2) return nullptr;
    Step* writer = *users.begin() != passage.glue ? *users.begin() : *users.rbegin();
    const bool writes_all =
        std::ranges::count(writer->arrays, passage.source) == 1 &&
        writer->arrays[writer->output()] == passage.source &&
        writer->compute.tensors[writer->output()].elements() == model_.arrays[passage.source].elements;
    return writes_all ? writer : nullptr;
  }

  void enlist(Step& step) {
    for (const ArrayId array : step.arrays) {
      if (array != kNoArray) users_[array].insert(&step);
    }
  }

  // An empty step is one that is no longer needed.
  void replace(Step& step, Step anew) {
    for (const ArrayId array : step.arrays) {
      if (array != kNoArray) users_[array].erase(&step);
    }
    step = std::move(anew);
    enlist(step);
  }

  Model& model_;
  std::vector<std::set<Step*>> users_;  // by array
};

void remove_unread(Model& model) {
  std::vector<bool> is_read(model.arrays.size());
  for (const Port& port : model.outputs) is_read[port.array] = true;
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
