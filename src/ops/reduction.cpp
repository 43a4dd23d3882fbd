#include "ops/reduction.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "ir/traverse.h"
#include "ops/power.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {
namespace {

// The axes of a tensor, each list in memory order.
struct View {
  std::vector<Axis> all;
  std::vector<Axis> kept;
  std::vector<Axis> reduce;
};

bool contains(const std::vector<int64_t>& dimensions, size_t dimension) {
  return std::ranges::count(dimensions, static_cast<int64_t>(dimension)) > 0;
}

// Merges neighbouring dimensions that are both kept or both reduced, so that the two kinds alternate.
View view_of(const Dims& shape, const std::vector<int64_t>& reduced_dimensions) {
  Dims runs = {1};
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    const bool in_reduced_run = runs.size() % 2 == 0;
    if (contains(reduced_dimensions, d) != in_reduced_run) runs.push_back(1);
    runs.back() *= shape[d];
  }
  runs.resize(std::max<size_t>(runs.size(), 3), 1);

  View view;
  for (size_t run = 0; run < runs.size(); ++run) {
    const bool reduces = run % 2 == 1;
    std::string name = reduces ? "axis" : run == 0 ? "outer" : "inner";
    if (run > 2) name += std::to_string((run + 1) / 2);
    view.all.push_back({name, runs[run]});
    (reduces ? view.reduce : view.kept).push_back(view.all.back());
  }
  return view;
}

Channel last_dimension(const std::vector<Axis>& axes, const Dim& extent) {
  return {linearize(indices_of(axes), axes) % extent, extent};
}

// Writes the stages over one view. Each method that adds a tensor returns its element at the present point.
class Stages {
 public:
  Stages(View view, DType dtype) : view_(std::move(view)), dtype_(dtype) {
    x_ = element({"X", extents_of(view_.all), Role::kInput, dtype}, view_.all);
  }

  const Expr& x() const { return x_; }
  // At this position along the reduced axes, or 0 if they are empty.
  Expr x_at(const Dim& position) const {
    const std::vector<Expr> indices = delinearize(position, view_.reduce);
    Bindings place;
    for (size_t d = 0; d < indices.size(); ++d) place.emplace_back(view_.reduce[d].name, indices[d]);
    return guarded(substitute(x_, place), less(0, count()));
  }
  Dim count() const { return volume(view_.reduce); }

  Expr constant_along_axis(std::string name) {
    return element({std::move(name), extents_of(view_.reduce), Role::kConstant, dtype_}, view_.reduce);
  }

  Stage reduce(Reduction reduction, Expr body, Expr tail = reduced()) const {
    return {.spatial = view_.kept,
            .indices = indices_of(view_.kept),
            .reduce = view_.reduce,
            .reduction = reduction,
            .body = std::move(body),
            .tail = std::move(tail)};
  }

  Stage map(Expr body) const {
    return {.spatial = view_.all, .indices = indices_of(view_.all), .body = std::move(body)};
  }

  Expr temporary(std::string name, Stage stage) {
    stage.output =
        compute_.add({std::move(name), extents_of(stage.spatial), Role::kTemporary, stage.dtype()});
    compute_.stages.push_back(stage);
    return compute_.at(stage.output, stage.indices);
  }

  Compute finish(const Stage& stage, const Epilogue& epilogue, const Channel& channel,
                 std::optional<DType> result = {}) {
    add_output_stage(compute_, stage, epilogue,
                     {"Y", extents_of(stage.spatial), Role::kOutput, result.value_or(dtype_)}, channel);
    return std::move(compute_);
  }

 private:
  Expr element(Tensor tensor, const std::vector<Axis>& axes) {
    return compute_.at(compute_.add(std::move(tensor)), indices_of(axes));
  }

  Compute compute_;
  View view_;
  DType dtype_;
  Expr x_;
};

Expr maximum(Stages& stages) { return stages.temporary("max", stages.reduce(Reduction::kMax, stages.x())); }

// An infinite maximum is not taken off, as infinity less infinity is NaN.
Stage log_sum_exp(Stages& stages, const Expr& x) {
  const Expr total = reduced(x->dtype());
  const Expr finite = select(less(call(Function::kAbs, total), kInfinity), total, 0.0);
  const Expr top = stages.temporary("max", stages.reduce(Reduction::kMax, x, finite));
  return stages.reduce(Reduction::kSum, call(Function::kExp, x - top), call(Function::kLog, total) + top);
}

Stage sum_of_bytes(const Stages& stages, bool is_mean) {
  const Expr mean = cast(reduced(DType::kInt32), DType::kFloat32) / stages.count();
  return stages.reduce(Reduction::kSum, cast(stages.x(), DType::kInt32), is_mean ? mean : reduced());
}

Stage last_stage(Stages& stages, ReduceKind kind) {
  const Expr& x = stages.x();
  // The mean, root or logarithm of integers is in range even where their sum is not.
  const bool is_whole = !is_float(x->dtype());
  const Expr wide = is_whole && x->dtype() != DType::kUInt64 ? cast(x, DType::kInt64) : x;
  const Expr real = is_whole ? cast(x, DType::kFloat64) : x;
  const Expr real_sum = reduced(real->dtype());
  switch (kind) {
    case ReduceKind::kSum: return stages.reduce(Reduction::kSum, x);
    case ReduceKind::kMean:
      return stages.reduce(Reduction::kSum, wide, reduced(wide->dtype()) / stages.count());
    case ReduceKind::kMax: return stages.reduce(Reduction::kMax, x);
    case ReduceKind::kMin: return stages.reduce(Reduction::kMin, x);
    case ReduceKind::kProd: return stages.reduce(Reduction::kProduct, x);
    case ReduceKind::kSumSquare: return stages.reduce(Reduction::kSum, x * x);
    case ReduceKind::kL1: return stages.reduce(Reduction::kSum, call(Function::kAbs, x));
    case ReduceKind::kL2: return stages.reduce(Reduction::kSum, real * real, call(Function::kSqrt, real_sum));
    case ReduceKind::kLogSum: return stages.reduce(Reduction::kSum, real, call(Function::kLog, real_sum));
    case ReduceKind::kLogSumExp: return log_sum_exp(stages, real);
  }
  bug("unknown kind of reduction");
}

// The maximum is taken off first, so that exp cannot overflow.
Expr softmax_of(Stages& stages, bool logarithm) {
  const Expr shifted = stages.x() - maximum(stages);
  const Expr raised = call(Function::kDecay, shifted);
  const Expr total = reduced(raised->dtype());
  if (logarithm) {
    // The maximum's own term, 1, is kept out of the sum, where it would swallow a small rest.
    const Expr is_top = equal(shifted, 0.0);
    const Expr ties =
        stages.temporary("ties", stages.reduce(Reduction::kSum, cast(is_top, raised->dtype()), total - 1.0));
    const Stage rest =
        stages.reduce(Reduction::kSum, select(is_top, 0.0, raised), call(Function::kLog1p, total + ties));
    return shifted - stages.temporary("log_sum", rest);
  }
  const Expr stored = stages.temporary("exponential", stages.map(raised));
  return stored * stages.temporary("reciprocal", stages.reduce(Reduction::kSum, stored, 1.0 / total));
}

// The median of three, as any one may be an outlier.
Expr pivot_of(Stages& stages) {
  const Expr first = stages.x_at(0);
  const Expr middle = stages.x_at(stages.count() / 2);
  const Expr last = stages.x_at(stages.count() - 1);
  Stage stage = stages.reduce(Reduction::kSum, first, max(min(first, middle), min(max(first, middle), last)));
  stage.reduce.clear();
  return stages.temporary("pivot", stage);
}

// A normalised element is their quotient.
struct Normalized {
  Expr difference;
  Expr deviation;
};

// The variance is summed about the mean: the mean square less the squared mean would cancel. The mean is
// summed about one of the elements, so that of equal elements is exact; a tiny epsilon would magnify any
// error in it.
Normalized normalized(Stages& stages, bool centered, double epsilon) {
  Expr x = stages.x();
  const Expr mean = reduced(x->dtype()) / stages.count();
  if (centered) {
    const Expr pivot = pivot_of(stages);
    x = x - stages.temporary("mean", stages.reduce(Reduction::kSum, x - pivot, mean + pivot));
  }
  return {x, stages.temporary("deviation",
                              stages.reduce(Reduction::kSum, x * x, call(Function::kSqrt, mean + epsilon)))};
}

// The knobs tile the stage with the most arithmetic in its body. With the division in the tail, that is a
// sum.
Stage unscaled(const Stages& stages, const Normalized& element) {
  Stage stage = stages.map(element.difference);
  stage.tail = reduced(stage.dtype()) / element.deviation;
  return stage;
}

}  // namespace

DType ReduceSpec::result_type() const {
  if (!widens_bytes || !is_byte(dtype)) return dtype;
  return kind == ReduceKind::kSum ? DType::kInt32 : kind == ReduceKind::kMean ? DType::kFloat32 : dtype;
}

Compute compute_of(const ReduceSpec& reduce) {
  Dim channels = 1;
  for (size_t d = 0; d < reduce.shape.size(); ++d) {
    if (!contains(reduce.axes, d)) channels = reduce.shape[d];
  }
  const View view = view_of(reduce.shape, reduce.axes);
  Stages stages(view, reduce.dtype);
  const Stage last = reduce.result_type() == reduce.dtype
                         ? last_stage(stages, reduce.kind)
                         : sum_of_bytes(stages, reduce.kind == ReduceKind::kMean);
  return stages.finish(last, reduce.epilogue, last_dimension(view.kept, channels), reduce.result_type());
}

Compute compute_of(const SoftmaxSpec& softmax) {
  const View view = view_of(softmax.shape, {softmax.axis});
  Stages stages(view, softmax.dtype);
  return stages.finish(stages.map(softmax_of(stages, softmax.logarithm)), softmax.epilogue,
                       last_dimension(view.all, softmax.shape.back()));
}

Compute compute_of(const LayerNormSpec& norm) {
  std::vector<int64_t> dimensions(norm.shape.size() - norm.axis);
  std::iota(dimensions.begin(), dimensions.end(), norm.axis);
  const View view = view_of(norm.shape, dimensions);
  Stages stages(view, norm.dtype);
  const Expr scale = norm.scale ? stages.constant_along_axis("gamma") : 1.0;
  const Expr bias = norm.bias ? stages.constant_along_axis("beta") : structural_zero();
  const Normalized element = normalized(stages, norm.centered, norm.epsilon);
  return stages.finish(norm.scale || norm.bias
                           ? stages.map(element.difference / element.deviation * scale + bias)
                           : unscaled(stages, element),
                       norm.epilogue, last_dimension(view.all, norm.shape.back()));
}

// Pixels and the channels of a group stay two axes, so that a channel's number takes no division of either.
Compute compute_of(const GroupNormSpec& norm) {
  const Image& image = norm.image;
  const bool channels_first = image.layout == Layout::kChannelsFirst;
  const Axis outer{"outer", image.batch * (channels_first ? norm.groups : Dim(1))};
  const Axis inner{"inner", channels_first ? Dim(1) : norm.groups};
  const Axis pixel{"pixel", image.pixels()};
  const Axis c{"c", norm.groups == image.channels ? Dim(1) : image.channels / norm.groups};
  const Expr group = channels_first ? outer.index() % norm.groups : inner.index();
  Stages stages(channels_first ? View{{outer, c, pixel, inner}, {outer, inner}, {c, pixel}}
                               : View{{outer, pixel, inner, c}, {outer, inner}, {pixel, c}},
                norm.dtype);
  return stages.finish(unscaled(stages, normalized(stages, /*centered=*/true, norm.epsilon)), norm.epilogue,
                       {group * c.extent + c.index(), image.channels});
}

Compute compute_of(const LrnSpec& lrn) {
  const Image& image = lrn.image;
  const bool channels_first = image.layout == Layout::kChannelsFirst;
  const Axis outer{"outer", channels_first ? image.batch : image.batch * image.pixels()};
  const Axis c{"c", image.channels};
  const Axis inner{"inner", channels_first ? image.pixels() : Dim(1)};
  // No tap reaches further than the channels do.
  const int64_t before = std::min((lrn.window - 1) / 2, image.channels.most() - 1);
  const Axis tap{"k", before + 1 + std::min(lrn.window / 2, image.channels.most() - 1)};
  const std::vector<Axis> spatial = {outer, c, inner};

  Compute compute;
  const TensorId x = compute.add({"X", extents_of(spatial), Role::kInput, lrn.dtype});
  const Expr neighbour = compute.at(x, {outer.index(), c.index() + tap.index() - before, inner.index()});
  const Expr energy = lrn.bias + reduced(lrn.dtype) * (lrn.alpha / static_cast<double>(lrn.window));
  Stage stage{.spatial = spatial,
              .indices = indices_of(spatial),
              .reduce = {tap},
              .body = neighbour * neighbour,
              .tail = compute.at(x, indices_of(spatial)) * power(energy, -lrn.beta)};
  add_output_stage(compute, std::move(stage), lrn.epilogue,
                   {"Y", extents_of(spatial), Role::kOutput, lrn.dtype}, {c.index(), c.extent});
  return compute;
}

}  // namespace autotune
