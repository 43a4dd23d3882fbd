#include "schedule/winograd_guard.h"

#include <algorithm>
#include <limits>

#include "ir/verify.h"
#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "schedule/estimate.h"
#include "schedule/lower_nest.h"
#include "schedule/winograd_evidence.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// How far a tile's mean energy may exceed its weakest pixel's. Errors are then at most 16 times those of an
// even tile. On photographs, the ratio stays below 16 in every layer of a trained ResNet-50; a layer of 32
// sparse channels passes 100 in one tile of ten.
constexpr double kMostEnergyRatio = 256;

// A tile with less may have lost some to underflow.
constexpr double kLeastEnergy = 0x1p-126;

Expr load_at(const Compute& compute, const Expr& what, const Bindings& where) {
  return flat_loads(compute, reindex(compute, what, where));
}

// Goes through the pixels of one group of a tile. `use` gets the sum of `term` over a pixel's channels, in
// which some may count twice, and the pixel's place.
template <typename Use>
Block for_each_pixel(const Compute& compute, const Convolution& conv, const WinogradTiles& tiles,
                     const Axis& group, int lanes, const Expr& term, const Use& use) {
  const Axis pixel{"$pixel", volume(tiles.span)};
  const Axis outer{"$channels", volume(conv.channels) / conv.channels.back().extent};
  const Axis& inner = conv.channels.back();
  lanes = static_cast<int>(std::min<int64_t>(lanes, inner.extent.fixed()));
  const Axis piece{"$piece", ceil_div(inner.extent, lanes)};
  Bindings place = tiles.pixel_in_span(delinearize(pixel.index(), tiles.span));
  bind_position(place, conv.groups, group.index());
  bind_position(place, {conv.channels.begin(), conv.channels.end() - 1}, outer.index());
  // The last piece is moved back until it is whole.
  place.emplace_back(inner.name, min(piece.index() * lanes, inner.extent - lanes) + lane(lanes));
  const Expr terms = value_variable("terms", DType::kFloat32, lanes);
  Block loops = {Assign{terms, terms + load_at(compute, term, place)}};
  for (const Axis& axis : {piece, outer}) loops = {Loop{axis.name, 0, axis.extent, loops}};
  return {Loop{pixel.name,
               0,
               pixel.extent,
               {Assign{terms, 0.0}, loops.front(), use(horizontal(Reduction::kSum, terms), place)}}};
}

Expr is_inside(const Expr& pixel) { return pixel->op == Op::kLoad ? pixel->guard() : Expr::boolean(false); }

// Makes `failures` positive if the tile is uneven in some group, or too faint to tell and yet not black. A
// row of pixels is one vector, and padding counts for nothing. In a tile that has padding, a pixel is as
// weak as it is without the blind spots.
Block judge_tile(const Compute& compute, const Convolution& conv, const WinogradTiles& tiles,
                 const WinogradEvidence& evidence, int lanes, const Expr& failures) {
  const auto width = static_cast<int>(tiles.span.back().extent.fixed());
  const Axis group{"$group", volume(conv.groups)};
  const Axis row{"$row", volume(tiles.span) / width};
  std::vector<Expr> point(tiles.span.size(), row.index());
  point.back() = lane(width);
  Bindings place = tiles.pixel_in_span(point);
  bind_position(place, conv.groups, group.index());
  const Expr pixels = load_at(compute, evidence.energy, place);

  const Expr sums = value_variable("sums", DType::kFloat32, width);
  const Expr least = value_variable("least", DType::kFloat32, width);
  const Expr padding = value_variable("padding", DType::kFloat32, width);
  // No NaN needs to reach `least`, as it reaches the sum.
  const auto note_weaker = [&](const Expr& energy, const Expr& pixel) {
    return Assign{least, select(all_of({is_inside(pixel), less(energy, least)}), energy, least)};
  };
  const Block note_sure_energies =
      for_each_pixel(compute, conv, tiles, group, lanes, evidence.sure_value * evidence.sure_value,
                     [&](const Expr& sum, const Bindings& at) {
                       return note_weaker(sum, load_at(compute, evidence.energy, at));
                     });
  const Block count_nonzero =
      for_each_pixel(compute, conv, tiles, group, lanes, call(Function::kAbs, conv.image),
                     [&](const Expr& sum, const Bindings&) { return Assign{failures, failures + sum}; });
  const Expr allowed =
      horizontal(Reduction::kMin, least) * (kMostEnergyRatio * real(volume(tiles.span).fixed()));
  const Expr is_even =
      at_least(min(allowed, double{std::numeric_limits<float>::max()}), horizontal(Reduction::kSum, sums));
  const Block judge_group = {
      Assign{sums, 0.0},
      Assign{least, kInfinity},
      Assign{padding, 0.0},
      Loop{row.name,
           0,
           row.extent,
           {Assign{sums, sums + pixels}, note_weaker(pixels, pixels),
            Assign{padding, select(is_inside(pixels), padding, 1.0)}}},
      Branch{
          less(0.0, load_at(compute, evidence.has_blind_spots, place) * horizontal(Reduction::kSum, padding)),
          note_sure_energies,
          {}},
      Assign{failures, failures + select(is_even, 0.0, 1.0)},
      Branch{less(horizontal(Reduction::kSum, sums), kLeastEnergy), count_nonzero, {}}};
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

// The energies of the pixels at the centres of one tile's windows, if those of all tiles are the whole image.
std::optional<Stage> under_tile(const Compute& compute, Stage energies, const Convolution& conv,
                                const WinogradTiles& tiles) {
  Bindings place = tiles.positions_at(std::vector<Expr>(tiles.outputs.size(), 0));
  for (size_t w = 0; w < conv.windows.size(); ++w) {
    const Convolution::Window& window = conv.windows[w];
    const Dim last_start = window.pixel.extent - tiles.outputs[w].extent;
    if (window.stride != 1 || window.dilation != 1 || window.pixel.extent != window.position.extent ||
        last_start.most() < 0)
      return std::nullopt;
    // A tile that hangs over the edge is moved back, so that no load needs a guard.
    const Expr start = min(substitute(window.position.index(), place), max(last_start, 0));
    place.emplace_back(window.pixel.name, start + tiles.outputs[w].index());
  }
  energies.spatial = chain({conv.groups, tiles.outputs});
  energies.body = reindex(compute, energies.body, place);
  for (Expr& index : energies.indices) index = substitute(index, place);
  return energies;
}

Block lower_for_tile(const Compute& compute, const Stage& stage, const std::string& name,
                     const Target& target, Program& program) {
  FlatStage flat = flatten(compute, stage);
  flat.name = name;
  const Nest nest = make_nest(std::move(flat), program.buffers);
  const std::vector<Orientation> orientations = orientations_of(nest, target.float_lanes());
  return lower_in_place(nest, plain_tiling(nest, orientations, {.target = &target}), target, program);
}

}  // namespace

LoweredGuard lower_guard(const Compute& compute, const WinogradGuard& guard, const Target& target) {
  const Convolution conv = find_convolution(compute, guard.convolution).value();
  const WinogradTiles tiles(conv, guard.outputs);
  Compute checks{.tensors = compute.tensors};
  const WinogradEvidence evidence = add_winograd_evidence(checks, conv);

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

  Block tile_energies;
  const bool is_large =
      compute.tensors[conv.image->tensor()].bytes().most() > 2 * target.l2_bytes * target.threads;
  if (const std::optional<Stage> stage =
          is_large ? under_tile(checks, checks.stages.back(), conv, tiles) : std::nullopt)
    tile_energies = lower_for_tile(checks, *stage, "winograd:tile_energies", target, program);

  Block repair = lower_for_tile(checks, within_tile(checks, guard.convolution, conv, tiles),
                                "winograd:repair", target, program);
  const Expr failures = value_variable("failures", DType::kFloat32);
  Block body = {Let{tiles.tile.name, counter(kWorkItem, tiles.tile.extent)}};
  append(body, judge_tile(checks, conv, tiles, evidence, target.float_lanes(), failures));
  body.emplace_back(Branch{less(0.0, failures), std::move(repair), {}});
  program.kernels.push_back({"winograd:repair", tiles.tile.extent, std::move(body)});
  verify(program.kernels.back(), program.buffers, "guard-winograd");
  return {std::move(program), std::move(tile_energies), tiles.tile.name};
}

}  // namespace autotune
