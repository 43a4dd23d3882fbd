#include "model/band_cut.h"

#include <algorithm>
#include <ranges>

#include "ir/traverse.h"

namespace autotune::model {
namespace {

std::vector<Axis> real_axes(const Stage& stage) {
  std::vector<Axis> axes = stage.spatial;
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  return axes;
}

bool mentions_any(const Expr& expr, const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return depends_on(expr, axis.name); });
}

bool has_axis(const Stage& stage, const Axis& axis) {
  const auto found = std::ranges::find(stage.spatial, axis.name, &Axis::name);
  return found != stage.spatial.end() && found->extent == axis.extent;
}

// The stage's loads, and its store spelled as one.
std::vector<Expr> accesses_of(const Compute& compute, const Stage& stage) {
  std::vector<Expr> accesses = stage.loads();
  accesses.push_back(compute.at(stage.output, stage.indices));
  return accesses;
}

// 0 unless it is a positive number.
int64_t whole_ratio(const Dim& a, const Dim& b) {
  if (!a.is_multiple_of(b)) return 0;
  const Dim ratio = a == b ? Dim(1) : a / b;
  return ratio.is_fixed() ? std::max<int64_t>(ratio.fixed(), 0) : 0;
}

class Cutter {
 public:
  Cutter(const Model& model, const ArrayLives& lives, StepRun run)
      : model_(model), lives_(lives), steps_(std::span(model.steps).subspan(run.first, run.size())) {
    cut_.run = run;
    cut_.steps.resize(run.size());
  }

  std::optional<BandCut> cut(size_t depth) && {
    if (!may_run_together() || !cut_last(depth)) return std::nullopt;
    for (size_t s = 0; s + 1 < steps_.size(); ++s) {
      if (!cut_by_memory(s)) return std::nullopt;
    }
    for (size_t s = steps_.size(); s-- > 0;) {
      if (!settle_reach(s) || !find_windows(s) || !note_needs(s)) return std::nullopt;
    }
    const auto is_at_hand = [&](ArrayId array) {
      return array == kNoArray || cut_.passing.contains(array) || !lives_.passes_within(array, cut_.run);
    };
    const auto has_arrays = [&](const Step& step) { return std::ranges::all_of(step.arrays, is_at_hand); };
    return std::ranges::all_of(steps_, has_arrays) ? std::optional(std::move(cut_)) : std::nullopt;
  }

 private:
  static ArrayId output_of(const Step& step) { return step.arrays[step.output()]; }

  static bool reads(const Step& step, ArrayId array) {
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      if (step.arrays[id] == array && id != step.output()) return true;
    }
    return false;
  }

  // No step may change what an earlier one has read, and each has an array in common with a later one.
  bool may_run_together() const {
    for (size_t s = 0; s < steps_.size(); ++s) {
      const Step& step = steps_[s];
      const ArrayId output = output_of(step);
      const auto reads_output = [&](const Step& other) { return reads(other, output); };
      const auto is_related = [&](const Step& later) {
        return std::ranges::any_of(step.arrays, [&](ArrayId array) {
          return array != kNoArray && model_.arrays[array].role != Role::kConstant && reads(later, array);
        });
      };
      if (step.is_update() || step.condition != steps_[0].condition ||
          !step.compute.tensors[step.output()].placement || model_.arrays[output].role == Role::kInput ||
          std::ranges::any_of(steps_.first(s + 1), reads_output) ||
          (s + 1 < steps_.size() && std::ranges::none_of(steps_.subspan(s + 1), is_related)))
        return false;
    }
    return true;
  }

  // A band keeps the last axis whole, for the vectors.
  bool cut_last(size_t depth) {
    const std::vector<Axis> axes = real_axes(steps_.back().compute.stages.back());
    if (depth + 1 >= axes.size()) return false;
    BandedStep& last = cut_.steps.back();
    last.outer.assign(axes.begin(), axes.begin() + static_cast<ptrdiff_t>(depth));
    last.axis = axes[depth];
    last.rows = last.axis.extent;
    cut_.outer_points = volume(last.outer);
    return true;
  }

  // Its rows are those of its output's array.
  bool cut_by_memory(size_t s) {
    const Step& step = steps_[s];
    const Stage& stage = step.compute.stages.back();
    const Expr offset = step.compute.tensors[step.output()].placement.value().offset_of(stage.indices);
    std::vector<Axis> axes = real_axes(stage);
    const auto stride_of = [&](const Axis& axis) { return stride_along(offset, axis.name).value_or(0); };
    std::ranges::stable_sort(axes, std::greater(), [&](const Axis& axis) { return stride_of(axis).most(); });
    BandedStep& banded = cut_.steps[s];
    while (volume(banded.outer) != cut_.outer_points && banded.outer.size() < axes.size())
      banded.outer.push_back(axes[banded.outer.size()]);
    banded.spans_outer = banded.outer.size() == axes.size();
    if (banded.spans_outer) banded.outer.clear();
    if (axes.empty() || (banded.spans_outer && !axes[0].extent.is_multiple_of(cut_.outer_points)))
      return false;
    banded.axis = axes[banded.outer.size()];
    banded.rows = banded.spans_outer ? banded.axis.extent / cut_.outer_points : banded.axis.extent;
    banded.pitch = stride_of(banded.axis);

    const ArrayId array = output_of(step);
    const Expr row = linearize(indices_of(banded.outer), banded.outer) * banded.rows + banded.axis.index();
    const auto [first, is_new] = writers_.try_emplace(array, s);
    const BandedStep& other = cut_.steps[first->second];
    if (!lies_below(offset - row * banded.pitch, banded.pitch, banded) || banded.pitch != other.pitch ||
        banded.rows != other.rows)
      return false;
    if (is_new && lives_.passes_within(array, cut_.run) && array != output_of(steps_.back()))
      cut_.passing[array] = {s, banded.outer.size() + 2 == axes.size()};
    return true;
  }

  static bool lies_below(const Expr& rest, const Dim& end, const BandedStep& banded) {
    return !mentions_any(rest, banded.outer) && !depends_on(rest, banded.axis.name) &&
           is_true(all_of({at_least(rest, 0), less(rest, end)}));
  }

  // What other steps see is written once, by the band that owns it. So it can have no halo.
  bool settle_reach(size_t s) {
    BandedStep& banded = cut_.steps[s];
    const ArrayId array = output_of(steps_[s]);
    const auto need = needs_.find(array);
    if (cut_.passing.contains(array)) {
      if (need != needs_.end()) banded.reach = need->second;
      return need != needs_.end();
    }
    const int64_t scale = whole_ratio(banded.rows, cut_.rows());
    banded.reach = {scale};
    return scale > 0 && (need == needs_.end() || (need->second.scale == scale && !need->second.has_halo()));
  }

  // Each dimension must be free of the band's axes, or follow the rows evenly, or be one outer point's.
  bool find_windows(size_t s) {
    const Step& step = steps_[s];
    BandedStep& banded = cut_.steps[s];
    std::vector<Axis> band_axes = banded.outer;
    band_axes.push_back(banded.axis);
    std::map<std::pair<TensorId, size_t>, std::vector<Expr>> indices;
    for (const Stage& stage : step.compute.stages) {
      if (!std::ranges::all_of(band_axes, [&](const Axis& axis) { return has_axis(stage, axis); }))
        return false;
      for (const Expr& access : accesses_of(step.compute, stage)) {
        if (access->op != Op::kLoad) return false;
        const std::vector<Expr> own = access->indices();
        for (size_t d = 0; d < own.size() && !is_flat(step, access->tensor()); ++d)
          indices[{access->tensor(), d}].push_back(own[d]);
      }
    }
    for (const auto& [dimension, all] : indices) {
      if (std::ranges::none_of(all, [&](const Expr& index) { return mentions_any(index, band_axes); }))
        continue;
      // Weights are packed ahead, for all the bands. A step's own temporaries have no halo.
      const bool are_alike = std::ranges::count(all, all[0]) == std::ssize(all);
      if (step.compute.tensors[dimension.first].is_constant() ||
          (step.arrays[dimension.first] == kNoArray && !are_alike))
        return false;
      if (are_alike && is_of_outer_point(all[0], banded)) continue;
      const std::optional<RowWindow> window = window_of(all, banded);
      if (!window || !meets(*window, banded, step.compute.tensors[dimension.first].shape[dimension.second]))
        return false;
      banded.windows[dimension] = *window;
    }
    return true;
  }

  static bool is_of_outer_point(const Expr& index, const BandedStep& banded) {
    Bindings origin;
    for (const Axis& axis : banded.outer) origin.emplace_back(axis.name, 0);
    return constant_index(substitute(index, origin)) == 0;
  }

  static std::optional<RowWindow> window_of(const std::vector<Expr>& indices, const BandedStep& banded) {
    std::optional<RowWindow> window;
    for (const Expr& index : indices) {
      const int64_t stride = slope(index, banded.axis.name).value_or(0);
      const Expr taps = index - banded.axis.index() * stride;
      if (stride < 1 || taps->is_open || mentions_any(taps, banded.outer) ||
          (window && window->stride != stride) || (banded.spans_outer && index != banded.axis.index()))
        return std::nullopt;
      const Range all = window ? window->taps : taps->range;
      window = {stride, {std::min(all.least, taps->range.least), std::max(all.most, taps->range.most)}};
    }
    return window;
  }

  // No window lies wholly on padding, so a band's part of the dimension is never empty.
  static bool meets(const RowWindow& window, const BandedStep& banded, const Dim& extent) {
    return window.taps.most >= 0 &&
           is_true(less((banded.axis.extent - 1) * window.stride + window.taps.least, extent));
  }

  bool note_needs(size_t s) {
    const Step& step = steps_[s];
    for (const Stage& stage : step.compute.stages) {
      for (const Expr& read : stage.loads()) {
        const ArrayId array = step.arrays[read->tensor()];
        if (writers_.contains(array) && !note_need(s, read, array)) return false;
      }
    }
    return true;
  }

  bool note_need(size_t s, const Expr& read, ArrayId array) {
    const BandedStep& reader = cut_.steps[s];
    const BandedStep& writer = cut_.steps[writers_.at(array)];
    const Tensor& tensor = steps_[s].compute.tensors[read->tensor()];
    // The offset, with the rows' own dimension at 0 and any place in the others.
    Expr rest;
    Dim stride = 0;
    Dim extent = reader.axis.extent;
    RowWindow window;
    if (tensor.placement) {
      std::vector<Expr> indices = read->indices();
      for (size_t d = 0; d < indices.size(); ++d) {
        if (const auto found = reader.windows.find({read->tensor(), d}); found != reader.windows.end()) {
          if (stride != 0) return false;
          std::tie(window, stride, extent) =
              std::tie(found->second, tensor.placement->strides[d], tensor.shape[d]);
          indices[d] = 0;
        } else if (!mentions_any(indices[d], reader.outer)) {
          indices[d] = counter("$" + std::to_string(d), tensor.shape[d]);
        }
      }
      rest = tensor.placement->offset_of(indices);
    } else {
      stride = stride_along(read->offset(), reader.axis.name).value_or(0);
      rest = read->offset() - reader.axis.index() * stride;
    }
    const int64_t rows = whole_ratio(stride, writer.pitch);
    const Dim slab = writer.rows * writer.pitch;
    if (rows == 0 || extent * stride != (reader.spans_outer ? slab * cut_.outer_points : slab) ||
        !lies_below(rest - linearize(indices_of(reader.outer), reader.outer) * slab, stride, reader))
      return false;
    if (const auto passing = cut_.passing.find(array); passing != cut_.passing.end() && rows != 1)
      passing->second.may_be_padded = false;

    const Reach& own = reader.reach;
    const Reach need{rows * window.stride * own.scale,
                     rows * (window.stride * own.before - window.taps.least),
                     rows * (window.stride * (own.after - 1) + window.taps.most + 1)};
    Reach& all = needs_.try_emplace(array, need).first->second;
    all = {all.scale, std::max(all.before, need.before), std::max(all.after, need.after)};
    return all.scale == need.scale;
  }

  const Model& model_;
  const ArrayLives& lives_;
  std::span<const Step> steps_;
  BandCut cut_;
  std::map<ArrayId, size_t> writers_;  // but for the last step
  std::map<ArrayId, Reach> needs_;
};

}  // namespace

ArrayLives::ArrayLives(const Model& model) : lives_(model.arrays.size(), {SIZE_MAX, 0}) {
  for (size_t s = 0; s < model.steps.size(); ++s) {
    for (const ArrayId array : model.steps[s].arrays) {
      if (array == kNoArray) continue;
      const bool outlives_call = model.arrays[array].role != Role::kTemporary;
      lives_[array] = {std::min(lives_[array].first, s), outlives_call ? SIZE_MAX : s + 1};
    }
  }
}

bool BandCut::has_halo() const {
  const auto pads = [](const auto& each) { return each.second.taps != Range{}; };
  return std::ranges::any_of(steps,
                             [&](const BandedStep& step) { return std::ranges::any_of(step.windows, pads); });
}

bool is_flat(const Step& step, TensorId tensor) {
  return step.arrays[tensor] != kNoArray && !step.compute.tensors[tensor].placement;
}

std::optional<BandCut> cut_into_bands(const Model& model, const ArrayLives& lives, StepRun run,
                                      size_t depth) {
  return Cutter(model, lives, run).cut(depth);
}

}  // namespace autotune::model
