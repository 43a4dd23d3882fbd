// What Winograd's guard judges a tile by: the energy of each pixel, with its channels weighed by how much
// the filters see of them.
#pragma once

#include "schedule/convolution.h"

namespace autotune {

// Each is at the convolution's position and taps, its channel, or its group.
struct WinogradEvidence {
  Expr energy;
  Expr sure_value;  // scaled as for the energy, and 0 in a blind spot
  Expr has_blind_spots;
};

// Adds the stages that weigh the filters, which run once, and last the one that finds the energies.
WinogradEvidence add_winograd_evidence(Compute& compute, const Convolution& conv);

}  // namespace autotune
