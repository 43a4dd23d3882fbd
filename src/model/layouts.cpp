#include "model/layouts.h"

#include <algorithm>

#include "model/affine.h"
#include "schedule/nest.h"
#include "support/arithmetic.h"

namespace autotune::model {
namespace {

// Rows that lie a multiple of this apart fall into few sets of a first-level cache.
constexpr int64_t kAliasingBytes = 1024;

std::optional<int64_t> padded_width(int64_t width, DType dtype) {
  const int64_t line = kLineBytes / size_of(dtype);
  if (width * size_of(dtype) % kAliasingBytes == 0) return width + line;
  return width > line && width % line != 0 ? std::optional(round_up(width, line)) : std::nullopt;
}

}  // namespace

// One dimension of the dense array, and the stride that it gets. They go from the innermost outwards.
struct LayoutOptions::Digit {
  Dim extent;
  Dim stride;
};

LayoutOptions::LayoutOptions(const Model& model) : model_(model), users_(model.arrays.size()) {
  for (size_t s = 0; s < model.steps.size(); ++s) {
    for (const ArrayId array : model.steps[s].arrays) {
      if (array != kNoArray && (users_[array].empty() || users_[array].back() != s))
        users_[array].push_back(s);
    }
  }
}

bool LayoutOptions::writes(size_t step, ArrayId array) const {
  return model_.steps[step].arrays[model_.steps[step].output()] == array;
}

// Kernels of few bits load several neighbours as one word.
bool LayoutOptions::is_movable(ArrayId array) const {
  const auto takes_any_strides = [&](size_t s) {
    const Step& step = model_.steps[s];
    const auto is_integers = [](const Tensor& tensor) { return is_integer(tensor.dtype); };
    return !step.is_update() && step.compute.math == Math::kFloat32 &&
           !(step.task && std::ranges::any_of(step.compute.tensors, is_integers));
  };
  return model_.arrays[array].role == Role::kTemporary && model_.arrays[array].dtype == DType::kFloat32 &&
         users_[array].size() > 1 && std::ranges::all_of(users_[array], takes_any_strides);
}

// The channels of a pixel, or the length of a row, as the first task to touch the array sees it.
std::optional<int64_t> LayoutOptions::width_of(ArrayId array) const {
  for (const size_t s : users_[array]) {
    const Step& step = model_.steps[s];
    for (size_t id = 0; id < step.arrays.size() && step.task; ++id) {
      const Tensor& tensor = step.compute.tensors[id];
      if (step.arrays[id] != array || !tensor.placement || tensor.shape.size() < 2) continue;
      const Dim& width = tensor.placement->strides.end()[-2];
      const Dim& elements = model_.arrays[array].elements;
      if (width.is_fixed() && width.fixed() > 1 && elements != width && elements.is_multiple_of(width))
        return width.fixed();
    }
  }
  return std::nullopt;
}

std::optional<LayoutOptions::Edit> LayoutOptions::edit_for(ArrayId array, ArrayLayout layout) const {
  if (layout == ArrayLayout::kDense || !is_movable(array)) return std::nullopt;
  if (layout == ArrayLayout::kUncopied) {
    std::optional<Edit> edit = without_copy(array, users_[array].front());
    return edit ? edit : without_copy(array, users_[array].back());
  }
  const std::optional<int64_t> width = width_of(array);
  if (!width) return std::nullopt;
  const Array& dense = model_.arrays[array];
  const Dim rows = dense.elements / *width;
  if (layout == ArrayLayout::kPlanar) {
    // More planes than a vector has lanes would be more streams than a core follows.
    if (*width >= kLineBytes / size_of(dense.dtype)) return std::nullopt;
    return with_users_moved(array, {{*width, rows}, {rows, 1}}, 0, {array, dense.elements});
  }
  const std::optional<int64_t> pitch = padded_width(*width, dense.dtype);
  if (!pitch) return std::nullopt;
  return with_users_moved(array, {{*width, 1}, {rows, *pitch}}, 0, {array, rows * *pitch});
}

// The copy is the array's only writer or its only reader, and covers it once.
std::optional<LayoutOptions::Edit> LayoutOptions::without_copy(ArrayId array, size_t copy) const {
  const Step& step = model_.steps[copy];
  const std::optional<Expr> source = step.source_of_copy();
  if (!source) return std::nullopt;
  const bool fills = writes(copy, array);
  const ArrayId other = step.arrays[fills ? (*source)->tensor() : step.output()];
  const auto stands_by = [&](size_t s) {
    return model_.steps[s].condition == step.condition && (s == copy || writes(s, array) != fills);
  };
  // The other array is now read later than it was, or written earlier.
  const auto is_undisturbed_by = [&](size_t s) {
    if (fills) return s < copy || s > users_[array].back() || !writes(s, other);
    return !model_.steps[s].is_update() && (writes(s, other) || s > copy);
  };
  const Role role = model_.arrays[other].role;
  if (other == array || role == (fills ? Role::kConstant : Role::kInput) ||
      !std::ranges::all_of(users_[array], stands_by) ||
      !std::ranges::all_of(users_[other], is_undisturbed_by))
    return std::nullopt;

  const std::vector<Axis>& axes = step.compute.stages[0].spatial;
  const std::optional<Placement> read = placement_of((*source)->offset(), axes, 0);
  const std::optional<Placement>& written = step.compute.tensors[step.output()].placement;
  if (!read || !written) return std::nullopt;
  const Placement& here = fills ? *written : *read;
  const Placement& there = fills ? *read : *written;
  std::vector<size_t> left;
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d].extent != 1) left.push_back(d);
  }
  std::vector<Digit> digits;
  Dim covered = 1;
  while (!left.empty()) {
    const auto next = std::ranges::find(left, covered, [&](size_t d) { return here.strides[d]; });
    if (next == left.end() || there.strides[*next].most() < 1) return std::nullopt;
    const Dim &extent = axes[*next].extent, &stride = there.strides[*next];
    if (!digits.empty() && digits.back().extent * digits.back().stride == stride) {
      digits.back().extent *= extent;
    } else {
      digits.push_back({extent, stride});
    }
    covered *= extent;
    left.erase(next);
  }
  if (here.offset != 0 || covered != model_.arrays[array].elements) return std::nullopt;
  return with_users_moved(array, digits, there.offset, {other, model_.arrays[other].elements, copy});
}

std::optional<LayoutOptions::Edit> LayoutOptions::with_users_moved(ArrayId array,
                                                                   const std::vector<Digit>& digits,
                                                                   const Dim& origin, Edit edit) const {
  const auto moved = [&](Expr offset) {
    Expr result = origin;
    for (const Digit& digit : digits) {
      result = result + (&digit == &digits.back() ? offset : offset % digit.extent) * Expr(digit.stride);
      offset = offset / digit.extent;
    }
    return result;
  };
  for (const size_t s : users_[array]) {
    if (s == edit.copy) continue;
    Step& step = edit.steps[s] = model_.steps[s];
    bool divides = false;
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      if (step.arrays[id] != array) continue;
      step.arrays[id] = edit.array;
      Tensor& tensor = step.compute.tensors[id];
      if (tensor.placement) {
        const std::vector<Axis> axes = axes_for(tensor.shape);
        tensor.placement =
            placement_of(moved(tensor.placement->offset_of(indices_of(axes))), axes, edit.elements);
        if (!tensor.placement) return std::nullopt;
        continue;
      }
      tensor.shape = {edit.elements};
      const auto reread = [&](const Expr& old) {
        if (old->tensor() != id) return old;
        const Expr offset = moved(old->offset());
        divides = divides || divisions_in(offset) > divisions_in(old->offset());
        return load(id, {offset}, old->guard(), old->fill());
      };
      for (Stage& stage : step.compute.stages)
        stage.change_expressions([&](const Expr& expr) { return rewrite(expr, Op::kLoad, reread); });
    }
    if (divides) return std::nullopt;
  }
  return edit;
}

bool LayoutEditor::change(ArrayId array, ArrayLayout layout) {
  auto edit = options_.edit_for(array, layout);
  if (!edit) return false;
  for (auto& [s, step] : edit->steps) model_.steps[s] = std::move(step);
  model_.arrays[edit->array].elements = edit->elements;
  if (!edit->copy) return true;
  is_dropped_[*edit->copy] = true;
  std::vector<std::vector<size_t>>& users = options_.users_;
  std::vector<size_t> both;
  std::ranges::set_union(std::exchange(users[array], {}), users[edit->array], std::back_inserter(both));
  std::erase(both, *edit->copy);
  users[edit->array] = std::move(both);
  return true;
}

std::vector<size_t> LayoutEditor::finish() && {
  std::vector<size_t> origins;
  std::vector<Step> kept;
  for (size_t s = 0; s < model_.steps.size(); ++s) {
    if (is_dropped_[s]) continue;
    origins.push_back(s);
    kept.push_back(std::move(model_.steps[s]));
  }
  model_.steps = std::move(kept);
  return origins;
}

}  // namespace autotune::model
