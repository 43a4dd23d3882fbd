#include "ops/pool.h"

namespace autotune {
namespace {

// How many taps an average divides by, along one dimension, for the window whose first tap is at `start`.
// What hangs over the end of the padding, in ceil mode, never counts.
Expr counted_taps(const Slide& slide, const Expr& start, bool include_pad) {
  const Dim lowest = include_pad ? -slide.pad_begin : Dim(0);
  const Dim highest = slide.size - 1 + (include_pad ? slide.pad_end : Dim(0));
  const Expr first = max((lowest - start + slide.dilation - 1) / slide.dilation, 0);
  const Expr last = min((highest - start) / slide.dilation, slide.kernel - 1);
  // Only where sizes vary can a window lie wholly on padding. Its average is then 0.
  return are_fixed({slide.size, slide.pad_begin, slide.pad_end}) ? last - first + 1
                                                                 : max(last - first + 1, 1);
}

}  // namespace

Dims PoolSpec::input_shape() const {
  return in_layout(layout, batch, {channels}, along(window, &Slide::size));
}

Dims PoolSpec::output_shape() const { return in_layout(layout, batch, {channels}, output_sizes(window)); }

Compute compute_of(const PoolSpec& pool) {
  Compute compute;
  const TensorId x = compute.add({"X", pool.input_shape(), Role::kInput, pool.dtype});

  const Axis n{"n", pool.batch};
  const Axis c{"c", pool.channels};
  const std::vector<Axis> outputs = window_axes('o', output_sizes(pool.window));
  const std::vector<Axis> taps = window_axes('k', dims_of(along(pool.window, &Slide::kernel)));
  std::vector<Expr> position;
  const DType dtype = arithmetic_type(pool.result_type());
  Expr count = constant(1, dtype);
  for (size_t i = 0; i < pool.window.size(); ++i) {
    const Slide& slide = pool.window[i];
    const Expr start = outputs[i].index() * slide.stride - slide.pad_begin;
    position.push_back(start + taps[i].index() * slide.dilation);
    count = count * counted_taps(slide, start, pool.count_include_pad);
  }

  const bool averages = pool.kind == PoolKind::kAverage;
  const Reduction reduction = averages ? Reduction::kSum : Reduction::kMax;
  const std::vector<Axis> spatial = in_layout(pool.layout, n, {c}, outputs);
  Expr element =
      compute.at(x, in_layout(pool.layout, n.index(), {c.index()}, position), identity_of(reduction, dtype));
  if (averages && is_byte(pool.dtype)) element = cast(element, DType::kInt32);
  Stage stage{.spatial = spatial,
              .indices = indices_of(spatial),
              .reduce = taps,
              .reduction = reduction,
              .body = element,
              .tail = averages ? cast(reduced(element->dtype()), dtype) / count : reduced()};
  add_output_stage(compute, std::move(stage), pool.epilogue,
                   {"Y", pool.output_shape(), Role::kOutput, pool.result_type()}, {c.index(), c.extent});
  return compute;
}

}  // namespace autotune
