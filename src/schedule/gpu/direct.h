// The GPU schedule that serves any nest. A thread works out one result, or a vector of them; or a team
// of threads shares one reduction and adds up its parts as a tree in shared memory.
#pragma once

#include "schedule/gpu/launch.h"

namespace autotune {

// All are powers of two.
struct DirectKnobs {
  int64_t threads = 128;
  int64_t team = 1;
  int64_t lanes = 1;
  int64_t unroll = 1;
  int64_t split = 1;  // blocks that share one reduction
};

// The knobs cut to what fits, and what follows from them.
struct DirectTiling : DirectKnobs {
  bool along_reduction = false;  // memory runs along it, and so do vectors and neighbouring threads
  int64_t points = 1;            // each a team's work
  int64_t steps = 1;             // of each thread's reduction
  LaunchNeeds launch;
};

DirectTiling fit_direct(const Nest& nest, const DirectKnobs& knobs, const GpuLimits& gpu);
Seconds estimate_direct(const Nest& nest, const DirectTiling& tiling, const GpuLimits& gpu);
// The best by the estimate.
DirectTiling plain_direct(const Nest& nest, const GpuLimits& gpu);

void lower_direct(const Nest& nest, const DirectTiling& tiling, const GpuLimits& gpu, Program& program);
// With the plain tiling.
void lower_plainly(const FlatStage& stage, const GpuLimits& gpu, Program& program);

}  // namespace autotune
