#include "schedule/winograd_guard.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/verify.h"
#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "schedule/estimate.h"
#include "schedule/lower_nest.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// How far a tile's mean energy may exceed its weakest pixel's. Errors are then at most 8 times those of an
// even tile. On photographs, the ratio stays below 16 in every layer of a trained ResNet-50.
constexpr double kMostEnergyRatio = 64;

// A value is multiplied by a scale in this range before it is squared. At the top, all that is above 1e-30
// has some energy. At the bottom, the energy overflows before the image's transform does.
constexpr double kLargestScale = 0x1p24;
constexpr double kLeastScale = 0x1p-56;
// With a finite energy, nothing overflows in the products of smaller weights than this.
constexpr double kLargestWeight = 0x1p40;

// A filter may read so little of a pixel that the pixel's energy says nothing of what it sees, as when it
// passes on a single channel. These say which of its weights count, and how few are too few.
constexpr double kNegligibleWeight = 0x1p-12;  // beside its largest
constexpr int64_t kFewWeights = 27;

Expr element_of(const Compute& compute, const Stage& stage) {
  return compute.at(stage.output, stage.indices);
}

// Each channel's scale follows its largest weight, relative to the filter's, so that a channel which hardly
// counts cannot hide the others. Weights that Winograd does not suit make it NaN, which fails every tile.
Expr add_scales(Compute& compute, const Convolution& conv, const std::vector<Axis>& reduce) {
  const Expr size = call(Function::kAbs, conv.weights);
  const std::vector<Axis> filters = chain({conv.groups, conv.filters});
  Stage peaks = stage_over(compute, "winograd:peaks", Role::kDerived, filters);
  peaks.reduce = reduce;
  peaks.reduction = Reduction::kMax;
  peaks.body = size;
  const Expr peak = element_of(compute, peaks);

  Stage units = stage_over(compute, "winograd:units", Role::kDerived, filters);
  units.reduce = reduce;
  units.body = select(less(peak * kNegligibleWeight, size), 1.0, 0.0);
  const Expr is_narrow =
      all_of({less(0.0, reduced()), at_least(real(std::min(kFewWeights, volume(reduce) / 4)), reduced())});
  units.tail = select(all_of({less(peak, kLargestWeight), logical_not(is_narrow)}),
                      max(peak, double{std::numeric_limits<float>::min()}), std::nan(""));

  Stage scales = stage_over(compute, "winograd:scales", Role::kDerived, chain({conv.groups, conv.channels}));
  scales.reduce = conv.filters;
  for (const Convolution::Window& window : conv.windows) scales.reduce.push_back(window.tap);
  scales.reduction = Reduction::kMax;
  scales.body = size / element_of(compute, units);
  scales.tail = max(reduced() * kLargestScale, kLeastScale);
  compute.stages.insert(compute.stages.end(), {peaks, units, scales});
  return element_of(compute, scales);
}

// Returns the energy of the pixel that the convolution reads at its position and taps.
Expr add_energies(Compute& compute, const Convolution& conv, const Expr& scale) {
  Stage energies =
      stage_over(compute, "winograd:energies", Role::kTemporary, chain({conv.groups, conv.pixels()}));
  energies.reduce = conv.channels;
  const Expr scaled = reindex(compute, conv.image, conv.at_pixels()) * scale;
  energies.body = scaled * scaled;
  compute.stages.push_back(energies);
  std::vector<Expr> indices = indices_of(conv.groups);
  std::ranges::copy(conv.pixel_indices(), std::back_inserter(indices));
  return compute.at(energies.output, indices);
}

// Sets `failures` to the number of groups in which the tile is uneven. A row of pixels is one vector, and
// padding counts for nothing.
Block judge_tile(const Compute& compute, const Convolution& conv, const WinogradTiles& tiles,
                 const Expr& energy, const Expr& failures) {
  const auto width = static_cast<int>(tiles.points.back().extent);
  const Axis group{"$group", volume(conv.groups)};
  const Axis row{"$row", volume(tiles.points) / width};
  std::vector<Expr> point(tiles.points.size(), row.index());
  point.back() = lane(width);
  Bindings place = tiles.pixel_at(point);
  bind_position(place, conv.groups, group.index());
  const Expr pixels = flat_loads(compute, reindex(compute, energy, place));

  const Expr sums = value_variable("sums", DType::kFloat32, width);
  const Expr least = value_variable("least", DType::kFloat32, width);
  const Expr inside = pixels->op == Op::kLoad ? pixels->guard() : Expr::boolean(false);
  // No NaN needs to reach `least`, as it reaches the sum.
  const Expr is_weaker = all_of({inside, less(pixels, least)});
  const Expr allowed = horizontal(Reduction::kMin, least) * (kMostEnergyRatio * real(volume(tiles.points)));
  const Expr is_even =
      at_least(min(allowed, double{std::numeric_limits<float>::max()}), horizontal(Reduction::kSum, sums));
  const Block judge_group = {
      Assign{sums, 0.0}, Assign{least, kInfinity},
      Loop{row.name,
           0,
           row.extent,
           {Assign{sums, sums + pixels}, Assign{least, select(is_weaker, pixels, least)}}},
      Assign{failures, failures + select(is_even, 0.0, 1.0)}};
  return {Assign{failures, 0.0}, Loop{group.name, 0, group.extent, judge_group}};
}

// The convolution at the outputs of one tile.
Stage within_tile(const Compute& compute, Stage stage, const Convolution& conv, const WinogradTiles& tiles) {
  const Bindings positions = tiles.positions_at(indices_of(tiles.outputs));
  stage.spatial = chain({tiles.outputs, conv.groups, conv.filters});
  stage.body = reindex(compute, stage.body, positions);
  stage.tail = reindex(compute, stage.tail, positions);
  for (Expr& index : stage.indices) index = substitute(index, positions);
  return stage;
}

}  // namespace

Program lower_guard(const Compute& compute, const WinogradGuard& guard, const Target& target) {
  const Convolution conv = find_convolution(compute, guard.convolution).value();
  const WinogradTiles tiles(conv, guard.outputs);
  Compute checks{.tensors = compute.tensors};
  const Expr energy = add_energies(checks, conv, add_scales(checks, conv, guard.convolution.reduce));

  Program program{.buffers = buffers_for(checks)};
  for (const Stage& stage : checks.stages) {
    const Nest nest = make_nest(flatten(checks, stage), program.buffers);
    const std::vector<Orientation> orientations = orientations_of(nest, target.float_lanes());
    // For what runs once, the smallest tile is best: it is the quickest to compile.
    const Tiling tiling =
        nest.result.is_constant()
            ? fit_tiling(nest, orientations.front(), {}, target, target.threads)
            : plain_tiling(nest, orientations, {.target = &target, .threads = target.threads});
    lower_as_kernel(nest, tiling, target, program);
  }

  FlatStage plain = flatten(checks, within_tile(checks, guard.convolution, conv, tiles));
  plain.name = "winograd:repair";
  const Nest nest = make_nest(std::move(plain), program.buffers);
  const std::vector<Orientation> orientations = orientations_of(nest, target.float_lanes());
  const Expr failures = value_variable("failures", DType::kFloat32);
  Block body = {Let{tiles.tile.name, variable(kWorkItem, {0, tiles.tile.extent - 1})}};
  append(body, judge_tile(checks, conv, tiles, energy, failures));
  body.emplace_back(
      Branch{less(0.0, failures),
             lower_in_place(nest, plain_tiling(nest, orientations, {.target = &target}), target, program),
             {}});
  program.kernels.push_back({nest.name, tiles.tile.extent, std::move(body)});
  verify(program.kernels.back(), program.buffers, "guard-winograd");
  return program;
}

}  // namespace autotune
