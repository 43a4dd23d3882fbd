#include "schedule/winograd_evidence.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace autotune {
namespace {

// A value is multiplied by a scale in this range before it is squared. At the top, values from about 1e-17 to
// 1e19 have an energy. At the bottom, the energy overflows before the image's transform does.
constexpr double kLargestScale = 0x1p-8;
constexpr double kLeastScale = 0x1p-56;
// With a finite energy, nothing overflows in the products of smaller weights than this.
constexpr double kLargestWeight = 0x1p30;
// Beside the largest of its kind.
constexpr double kNegligibleWeight = 0x1p-12;
constexpr double kWeakWeight = 0x1p-8;

// Adds a stage that runs once, and returns its element.
Expr derive(Compute& compute, const std::string& name, const std::vector<Axis>& axes, Reduction reduction,
            const std::vector<Axis>& reduce, const Expr& body, const Expr& tail = reduced()) {
  Stage stage = stage_over(compute, "winograd:" + name, Role::kDerived, axes);
  stage.reduce = reduce;
  stage.reduction = reduction;
  stage.body = body;
  stage.tail = tail;
  compute.stages.push_back(stage);
  return compute.at(stage.output, stage.indices);
}

std::vector<Axis> taps_of(const Convolution& conv) {
  std::vector<Axis> taps;
  for (const Convolution::Window& window : conv.windows) taps.push_back(window.tap);
  return taps;
}

// Whether no position has this tap on the padding before the image, or else on that after it.
bool is_never_on_padding(const Convolution::Window& window, int64_t tap, bool after) {
  return is_true(after ? less(window.pixel_at(window.position.extent - 1, tap), window.pixel.extent)
                       : at_least(window.pixel_at(0, tap), 0));
}

// The least, over the corners of the output, of the largest tap that is never on padding there.
Expr weakest_corner(const Convolution& conv, const Expr& tap_size) {
  Expr weakest = kInfinity;
  const auto windows = static_cast<int>(conv.windows.size());
  for (int corner = 0; corner < 1 << windows; ++corner) {
    Expr largest = 0.0;
    const int64_t width = conv.windows[0].tap.extent.fixed();
    for (int64_t tap = 0; tap < (windows == 1 ? width : width * width); ++tap) {
      Bindings place;
      bool is_inside = true;
      for (int w = 0; w < windows; ++w) {
        const Convolution::Window& window = conv.windows[w];
        const int64_t along = w == 0 ? tap % width : tap / width;
        is_inside &= is_never_on_padding(window, along, (corner >> w & 1) != 0);
        place.emplace_back(window.tap.name, along);
      }
      if (is_inside) largest = max(substitute(tap_size, place), largest);
    }
    weakest = min(weakest, largest);
  }
  return weakest;
}

// Returns 1 for a channel that an output at the border may fail to see, and else 0. That is one whose larger
// taps, in some filter, may all lie on padding.
Expr add_blind_spots(Compute& compute, const Convolution& conv, const Expr& tap_size) {
  const std::vector<Axis> taps = taps_of(conv);
  const std::vector<Axis> filters = chain({conv.groups, conv.filters});
  const Expr size = call(Function::kAbs, conv.weights);
  constexpr Reduction kMax = Reduction::kMax;
  const auto is_blind = [&](const Expr& by_tap, double least_share) {
    return select(less(weakest_corner(conv, by_tap), reduced() * least_share), 1.0, 0.0);
  };

  const Expr to_all =
      derive(compute, "blind_filters", filters, kMax, taps, tap_size, is_blind(tap_size, kWeakWeight));
  const Expr to_one = derive(compute, "blind_kernels", chain({filters, conv.channels}), kMax, taps, size,
                             is_blind(size, kNegligibleWeight));
  return derive(compute, "blind_spots", chain({conv.groups, conv.channels}), kMax, conv.filters,
                max(to_all, to_one));
}

// Each channel's scale follows its largest weight, relative to the filter's, so that a channel which hardly
// counts cannot hide the others.
//
// The scale is NaN, which fails every tile, where energies say too little of what some filter sees: at each
// of its taps, it ignores over a quarter of the channels that count.
Expr add_scales(Compute& compute, const Convolution& conv, const Expr& tap_size) {
  const std::vector<Axis> taps = taps_of(conv);
  const std::vector<Axis> filters = chain({conv.groups, conv.filters});
  const std::vector<Axis> channels = chain({conv.groups, conv.channels});
  const Expr size = call(Function::kAbs, conv.weights);
  constexpr Reduction kMax = Reduction::kMax;

  const Expr peak = derive(compute, "peaks", filters, kMax, taps, tap_size,
                           select(less(reduced(), kLargestWeight), reduced(), std::nan("")));
  const Expr strength = size / max(peak, double{std::numeric_limits<float>::denorm_min()});
  const Expr share = derive(compute, "shares", channels, kMax, chain({conv.filters, taps}), strength);
  const Expr vote = select(less(share, kNegligibleWeight), 0.0,
                           select(less(strength, share * kNegligibleWeight), 3.0, -1.0));
  const Expr votes = derive(compute, "votes", chain({taps, filters}), Reduction::kSum, conv.channels, vote);
  const Expr fault = derive(compute, "faults", filters, Reduction::kMin, taps, votes,
                            select(all_of({less(0.0, reduced()), less(0.0, peak)}), std::nan(""), 0.0));
  return derive(compute, "scales", channels, kMax, conv.filters, fault,
                max((reduced() + share) * kLargestScale, kLeastScale));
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

}  // namespace

WinogradEvidence add_winograd_evidence(Compute& compute, const Convolution& conv) {
  const Expr tap_size = derive(compute, "tap_sizes", chain({taps_of(conv), conv.groups, conv.filters}),
                               Reduction::kMax, conv.channels, call(Function::kAbs, conv.weights));
  const Expr scale = add_scales(compute, conv, tap_size);
  Expr is_blind = add_blind_spots(compute, conv, tap_size);
  Expr is_any_blind = derive(compute, "blind_groups", conv.groups, Reduction::kMax, conv.channels, is_blind);
  for (const Convolution::Window& window : conv.windows) {
    // A window that overhangs both ends of the image may see fewer taps than any corner.
    const Expr is_short = less(window.pixel.extent, window.reach());
    is_blind = select(is_short, 1.0, is_blind);
    is_any_blind = select(is_short, 1.0, is_any_blind);
  }
  return {add_energies(compute, conv, scale), conv.image * scale * (1.0 - is_blind), is_any_blind};
}

}  // namespace autotune
