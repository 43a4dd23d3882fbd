// The GPU schedule that serves any nest. A thread works out one result, or a vector of them; or a team
// of threads shares one reduction and adds up its parts as a tree in shared memory.
#pragma once

#include "schedule/gpu/launch.h"
#include "support/arithmetic.h"

namespace autotune {

// All are powers of two.
struct DirectKnobs {
  int64_t threads = 128;
  int64_t team = 1;
  int64_t lanes = 1;
  int64_t unroll = 1;
  int64_t split = 1;  // blocks that share one reduction
};

// In numbers for one call, or in Dims for all.
template <class Count>
struct DirectGrid {
  Count points;  // each a team's work
  Count places;  // of a point's reduction: terms, or vectors of them
  Count steps;   // the places of each thread
  Count blocks;
};

// The knobs cut to what fits, and what follows from them.
struct DirectTiling : DirectKnobs {
  bool along_reduction = false;  // memory runs along it, and so do vectors and neighbouring threads
  LaunchNeeds launch;

  template <class Count>
  DirectGrid<Count> grid(const Count& results, const Count& terms) const {
    const Count points = along_reduction ? results : ceil_div(results, lanes);
    const Count places = along_reduction ? ceil_div(terms, lanes) : terms;
    return {points, places, ceil_div(places, team * split), ceil_div(points, threads / team) * split};
  }
};

DirectTiling fit_direct(const Nest& nest, const DirectKnobs& knobs, const GpuLimits& gpu);
Seconds estimate_direct(const Nest& nest, const DirectTiling& tiling, const GpuLimits& gpu);
// The best by the estimate.
DirectTiling plain_direct(const Nest& nest, const GpuLimits& gpu);

void lower_direct(const Nest& nest, const DirectTiling& tiling, const GpuLimits& gpu, Program& program);
// With the plain tiling.
void lower_plainly(const FlatStage& stage, const GpuLimits& gpu, Program& program);

}  // namespace autotune
