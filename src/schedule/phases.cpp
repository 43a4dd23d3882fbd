#include <algorithm>
#include <numeric>

#include "schedule/algorithms.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// (output + pad - tap * dilation) % stride, which must be zero for a tap to count.
struct Upsampling {
  size_t output = 0;
  size_t tap = 0;
  int64_t pad = 0;
  int64_t dilation = 0;
  int64_t stride = 0;
};

std::optional<size_t> only_axis_in(const Expr& index, const std::vector<Axis>& axes) {
  const auto used = [&](const Axis& axis) { return depends_on(index, axis.name); };
  if (std::ranges::count_if(axes, used) != 1) return std::nullopt;
  return std::ranges::find_if(axes, used) - axes.begin();
}

std::optional<Upsampling> find_upsampling(const Stage& stage) {
  if (!stage.is_contraction()) return std::nullopt;
  for (const Expr& operand : stage.body->args) {
    if (!is_number(operand->fill(), 0)) return std::nullopt;
    for (const Expr& remainder : parts_of(operand->guard(), Op::kFloorMod)) {
      const Expr& position = remainder->args[0];
      const std::optional<size_t> output = only_axis_in(position, stage.spatial);
      const std::optional<size_t> tap = only_axis_in(position, stage.reduce);
      if (!output || !tap || position->op != Op::kAffine || position->args.size() != 2) continue;
      if (std::ranges::count(conjuncts(operand->guard()), at_least(0, remainder)) == 0) continue;
      const int64_t dilation = -slope(position, stage.reduce[*tap].name).value_or(0);
      if (slope(position, stage.spatial[*output].name) != 1 || dilation <= 0) continue;
      return Upsampling{*output, *tap, position->integer, dilation, remainder->integer};
    }
  }
  return std::nullopt;
}

// With g = gcd(stride, dilation), let output + pad = stride * step + dilation * phase + gap, where
// phase < stride / g and gap < g. The taps that count are phase + (stride / g) * t, and only at gap 0.
void split(const Compute& compute, Stage& stage, const Upsampling& found) {
  const Axis output = stage.spatial[found.output];
  Axis& tap = stage.reduce[found.tap];
  const Axis gap{output.name + ":gap", std::gcd(found.stride, found.dilation)};
  const Axis phase{output.name + ":phase", found.stride / gap.extent};
  const Expr within = phase.index() * found.dilation + gap.index() - found.pad;
  const int64_t first_step = ceil_div(-within->range.most, found.stride);
  const Dim last_step = (output.extent - 1 - within->range.least) / found.stride;
  const Axis step{output.name, max(last_step - first_step + 1, 0)};
  tap.extent = ceil_div(tap.extent, phase.extent);

  const Bindings bindings = {{output.name, (step.index() + first_step) * found.stride + within},
                             {tap.name, phase.index() + tap.index() * phase.extent}};
  stage.body = reindex(compute, stage.body, bindings);
  stage.tail = reindex(compute, stage.tail, bindings);
  for (Expr& index : stage.indices) index = substitute(index, bindings);
  stage.spatial[found.output] = step;
  stage.spatial.insert(stage.spatial.begin() + static_cast<ptrdiff_t>(found.output) + 1, {phase, gap});
}

}  // namespace

std::optional<Compute> split_phases(const Compute& compute) {
  std::optional<Compute> phased;
  for (size_t s = 0; s < compute.stages.size(); ++s) {
    while (const std::optional<Upsampling> found = find_upsampling((phased ? *phased : compute).stages[s])) {
      if (!phased) phased = compute;
      split(compute, phased->stages[s], *found);
    }
  }
  return phased;
}

std::optional<MissingTaps> find_missing_taps(const Expr& body, const std::vector<Tensor>& tensors) {
  const auto is_load = [](const Expr& factor) { return factor->op == Op::kLoad; };
  if (body->op != Op::kMul || !std::ranges::all_of(body->args, is_load)) return std::nullopt;
  const size_t weight_side = tensors[body->args[0]->tensor()].is_constant() ? 0 : 1;
  const Expr& weight = body->args[weight_side];
  if (is_true(weight->guard()) || !is_structural_zero(weight->fill())) return std::nullopt;
  return MissingTaps{body->args[1 - weight_side], weight->guard()};
}

std::optional<Compute> split_phases_with_channels_last(const Compute& compute) {
  if (compute.stages.size() != 1 || !find_upsampling(compute.stages[0])) return std::nullopt;
  const Stage& stage = compute.stages[0];
  const bool is_first = !parts_of(stage.body->args[0]->guard(), Op::kFloorMod).empty();
  const Expr& image = stage.body->args[is_first ? 0 : 1];
  const Expr& weights = stage.body->args[is_first ? 1 : 0];
  const auto channels = std::ranges::find_if(stage.reduce, [&](const Axis& axis) {
    return axis.extent.most() > 1 && !depends_on(image->guard(), axis.name) && depends_on(image, axis.name);
  });
  const auto filters = std::ranges::find_if(stage.spatial, [&](const Axis& axis) {
    return depends_on(weights, axis.name) && !depends_on(image, axis.name);
  });
  if (channels == stage.reduce.end() || filters == stage.spatial.end()) return std::nullopt;
  const std::optional<size_t> read = misplaced(image->indices(), *channels);
  const std::optional<size_t> written = misplaced(stage.indices, *filters);
  if (!read || !written || image->tensor() == weights->tensor()) return std::nullopt;

  Compute permuted = compute;
  write_with_dimension_last(permuted, read_with_dimension_last(permuted, 0, image->tensor(), *read),
                            *written);
  return split_phases(permuted);
}

}  // namespace autotune
