// What makes Winograd's algorithms as right as the plain sum.
//
// Winograd's rounding errors follow the largest values in a tile, and a NaN spoils the whole tile; a plain
// sum feels only its own window. So one kernel first finds each pixel's energy, the sum of squares over its
// channels. A last kernel looks at each tile's energies, and where they are not finite, or one pixel is far
// weaker than the rest, calculates the tile again as a plain sum. It judges by the weakest pixel and not the
// weakest window, since a filter's taps may be zero everywhere else in the window.
//
// Neither kernel depends on a knob, so the trials of an algorithm compile them once. Only where the image
// overflows the caches do the energies join the fused stages, which have its data at hand.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace autotune {

struct WinogradGuard {
  Stage convolution;  // as written
  int outputs = 0;    // of a tile, along each window
};

struct LoweredGuard {
  // Kernels to put around those of the algorithm: the last after them, and the others before. Its first
  // buffers are the algorithm's.
  Program program;
  // For a large image: the energies of the pixels under the tile that `tile` names. They can stand for the
  // first kernel of the call.
  Block tile_energies;
  std::string tile;
};

// `compute` is the algorithm.
LoweredGuard lower_guard(const Compute& compute, const WinogradGuard& guard, const Target& target);

}  // namespace autotune
