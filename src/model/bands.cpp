#include "model/bands.h"

#include <algorithm>
#include <set>

#include "ir/traverse.h"
#include "schedule/nest.h"
#include "support/arithmetic.h"

namespace autotune::model {
namespace {

// Rows of a matrix start on a line, and an odd number of lines apart, so that they do not evict each other.
Dim pitch_in_band(const Model& model, const BandCut& cut, ArrayId array) {
  constexpr int64_t kShortestPadded = 8;  // in lines
  const PassingArray& passing = cut.passing.at(array);
  const Dim& pitch = cut.steps[passing.writer].pitch;
  const int64_t line = kLineBytes / size_of(model.arrays[array].dtype);
  if (!passing.may_be_padded || pitch.most() < kShortestPadded * line) return pitch;
  return (pitch + (line - 1)) / (2 * line) * (2 * line) + line;
}

int64_t elements_in_band(const Model& model, const BandCut& cut, ArrayId array, int64_t rows) {
  const BandedStep& writer = cut.steps[cut.passing.at(array).writer];
  return std::min(writer.reach.rows_for(rows), writer.rows.most()) * pitch_in_band(model, cut, array).most();
}

struct Stretch {
  Dim first;
  Dim end;
};

// Makes the Computes of one kind of band.
class Slicer {
 public:
  Slicer(const Model& model, const BandCut& cut, const Bands& bands, int64_t most_rows)
      : model_(model), cut_(cut), bands_(bands), most_rows_(most_rows) {}

  // A new size of this value. The parts then know no more of it than its range.
  Dim size(const Expr& value, Range range) {
    if (range.least >= range.most) return range.most;
    const Expr known = with_sizes(value, values_);
    auto same = std::ranges::find(kind_.sizes, known, &std::pair<OpenSize, Expr>::second);
    if (same != kind_.sizes.end()) return Dim(same->first);
    const OpenSize size{"band" + std::to_string(kind_.sizes.size()) + "$", range};
    kind_.sizes.emplace_back(size, known);
    values_.emplace(size.name, Dim(known));
    return Dim(size);
  }

  BandKind kind(const Expr& applies, const Dim& outer_point, const Stretch& band) && {
    kind_.applies = applies;
    outer_point_ = outer_point;
    band_ = band;
    for (size_t s = 0; s < cut_.steps.size(); ++s)
      kind_.parts.push_back(part(model_.steps[cut_.run.first + s], cut_.steps[s]));
    return std::move(kind_);
  }

 private:
  Stretch rows_of(const BandedStep& step) const {
    const auto [scale, before, after] = step.reach;
    Stretch rows{band_.first * scale - before, band_.end * scale + after};
    if (!step.reach.has_halo() && step.rows == cut_.rows() * scale) return rows;
    return {max(rows.first, 0), min(rows.end, step.rows)};
  }

  Dim length_of(const Stretch& stretch, int64_t most) {
    const Dim length = stretch.end - stretch.first;
    return length.is_fixed() ? length : size(length, {1, most});
  }

  // The place of an array's row within the band of it.
  Dim offset_in_band(ArrayId array, const Dim& row) const {
    return (row - rows_of(cut_.steps[cut_.passing.at(array).writer]).first) *
           pitch_in_band(model_, cut_, array);
  }

  Compute part(const Step& step, const BandedStep& banded) {
    const Stretch rows = rows_of(banded);
    const int64_t most = std::min(banded.reach.rows_for(most_rows_), banded.rows.most());
    const Axis within{banded.axis.name, length_of(rows, most)};
    const Dim skipped = banded.spans_outer ? outer_point_ * banded.rows : Dim(0);
    Bindings place = {{within.name, Expr(skipped + rows.first) + within.index()}};
    bind_position(place, banded.outer, outer_point_);

    Compute part = step.compute;
    std::map<std::pair<TensorId, size_t>, Dim> origins;
    for (const auto& [dimension, window] : banded.windows) {
      const auto [id, d] = dimension;
      Tensor& tensor = part.tensors[id];
      Stretch kept{rows.first * window.stride + window.taps.least,
                   (rows.end - 1) * window.stride + window.taps.most + 1};
      if (window.taps != Range{}) kept = {max(kept.first, 0), min(kept.end, tensor.shape[d])};
      origins[dimension] = skipped + kept.first;
      tensor.shape[d] =
          length_of(kept, (most - 1) * window.stride + window.taps.most - window.taps.least + 1);
      if (!tensor.placement) continue;
      Dim& stride = tensor.placement->strides[d];
      if (const ArrayId array = step.arrays[id]; cut_.passing.contains(array)) {
        const Dim& pitch = cut_.steps[cut_.passing.at(array).writer].pitch;
        const Dim rows_of_index = stride == pitch ? Dim(1) : stride / pitch;
        tensor.placement->offset += offset_in_band(array, kept.first * rows_of_index);
        stride = rows_of_index * pitch_in_band(model_, cut_, array);
      } else {
        tensor.placement->offset += origins[dimension] * stride;
      }
    }

    const auto moved = [&](TensorId id, std::vector<Expr> indices) {
      const bool passes = cut_.passing.contains(step.arrays[id]);
      if (is_flat(step, id))
        return std::vector{passes ? flat_offset_in_band(step.arrays[id], indices[0], banded, place)
                                  : indices[0]};
      for (size_t d = 0; d < indices.size(); ++d) {
        const auto depends = [&](const Axis& axis) { return depends_on(indices[d], axis.name); };
        if (origins.contains({id, d})) {
          indices[d] = indices[d] - origins.at({id, d});
        } else if (std::ranges::any_of(banded.outer, depends)) {
          Tensor& tensor = part.tensors[id];
          const Dim origin(substitute(indices[d], place));
          if (origins_moved_.emplace(&tensor, d).second && tensor.placement && !passes)
            tensor.placement->offset += origin * tensor.placement->strides[d];
          tensor.shape[d] = 1;
          indices[d] = 0;
        }
      }
      return indices;
    };
    origins_moved_.clear();
    for (Stage& stage : part.stages) {
      stage.indices = moved(stage.output, stage.indices);
      stage.change_expressions([&](const Expr& expr) {
        return substitute(rewrite(expr, Op::kLoad,
                                  [&](const Expr& old) {
                                    return load(old->tensor(), moved(old->tensor(), old->indices()),
                                                old->guard(), old->fill());
                                  }),
                          place);
      });
      for (Axis& axis : stage.spatial) {
        if (axis.name == within.name) axis = within;
        if (std::ranges::count(banded.outer, axis.name, &Axis::name) > 0) axis.extent = 1;
      }
    }
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      const auto passing = bands_.passing_elements.find(step.arrays[id]);
      Tensor& tensor = part.tensors[id];
      if (passing != bands_.passing_elements.end())
        (tensor.placement ? tensor.placement->elements : tensor.shape[0]) = passing->second;
    }
    return part;
  }

  // Still in terms of the step's own axes.
  Expr flat_offset_in_band(ArrayId array, const Expr& offset, const BandedStep& reader,
                           Bindings origin) const {
    const BandedStep& writer = cut_.steps[cut_.passing.at(array).writer];
    const Dim stride = stride_along(offset, reader.axis.name).value();
    const Dim rows_of_index = stride == writer.pitch ? Dim(1) : stride / writer.pitch;
    const Expr row = reader.axis.index() - (reader.spans_outer ? outer_point_ * reader.rows : Dim(0));
    for (auto& [name, value] : origin) value = 0;
    return substitute(offset, origin) + offset_in_band(array, 0) +
           row * (rows_of_index * pitch_in_band(model_, cut_, array));
  }

  const Model& model_;
  const BandCut& cut_;
  const Bands& bands_;
  int64_t most_rows_;
  Dim outer_point_;
  Stretch band_;
  BandKind kind_;
  std::map<std::string, Dim> values_;  // of its sizes
  std::set<std::pair<const Tensor*, size_t>> origins_moved_;
};

// Where the rows vary and no halo is at stake, they are cut evenly into bands that the threads can share.
Dim length_of_band(const BandCut& cut, int64_t rows, int threads) {
  if (cut.rows().is_fixed() || cut.has_halo()) return rows;
  const Dim shares = ceil_div(Dim(threads), max(cut.outer_points, 1));
  return max(ceil_div(cut.rows(), round_up(max(ceil_div(cut.rows(), rows), 1), shares)), 1);
}

}  // namespace

double passing_bytes(const Model& model, const BandCut& cut, int64_t rows) {
  double bytes = 0;
  for (const auto& [array, passing] : cut.passing)
    bytes += real(elements_in_band(model, cut, array, rows)) * size_of(model.arrays[array].dtype);
  return bytes;
}

Bands bands_of(const Model& model, const BandCut& cut, int64_t rows, int threads, const std::string& item) {
  const Dim& extent = cut.rows();
  rows = std::clamp<int64_t>(rows, 1, extent.most());
  const Dim length = length_of_band(cut, rows, threads);
  const Dim across = min(ceil_div(extent, length), extent);
  Bands bands{.count = across * cut.outer_points};
  for (const auto& [array, passing] : cut.passing)
    bands.passing_elements[array] = elements_in_band(model, cut, array, rows);
  const Expr number = variable(item, {0, bands.count.most() - 1});
  const Expr band = number % max(across, 1);
  const int64_t last = across.most() - 1;

  // The kinds' first bands.
  std::set<int64_t> starts = {0};
  if (cut.has_halo()) starts.insert(std::min<int64_t>(1, last));
  if (extent.is_fixed() && (cut.has_halo() || extent % rows != 0)) starts.insert(last);
  for (auto start = starts.begin(); start != starts.end(); ++start) {
    const Range of_kind{*start, std::next(start) == starts.end() ? last : *std::next(start) - 1};
    Slicer slicer(model, cut, bands, rows);
    const Dim outer_point = slicer.size(number / max(across, 1), {0, cut.outer_points.most() - 1});
    const Dim first = length.is_fixed() ? slicer.size(band, of_kind) * length
                                        : slicer.size(band * length, {0, extent.most() - 1});
    const Dim count = extent.is_fixed() ? min(length, extent - length * of_kind.most)
                                        : slicer.size(min(Expr(length), extent - band * length), {1, rows});
    bands.kinds.push_back(
        std::move(slicer).kind(at_least(of_kind.most, band), outer_point, {first, first + count}));
  }
  return bands;
}

}  // namespace autotune::model
