// The analytic guess at a nest's time. It only has to order the space well, so its constants describe
// no one chip: two multiply-adds and two loads a cycle, and ordinary bandwidths.
#pragma once

#include <cmath>
#include <vector>

#include "schedule/tiling.h"

namespace autotune {

// Where a nest runs.
struct Setting {
  const Target* target = nullptr;
  CacheMode cache = CacheMode::kWarm;
  int threads = 1;     // that share its work items
  double repeats = 1;  // on each thread, for a nest that is fused over blocks
};

// Cycles on the busiest thread.
struct Estimate {
  double loops = 0;    // the reduction's steps
  double edges = 0;    // starting and finishing tiles, and packing
  double traffic = 0;  // waiting for the last-level cache
  double cold = 0;     // waiting for constants from memory
  double panel_bytes = 0;
  double row_block_bytes = 0;

  double cycles() const { return loops + edges + traffic + cold; }
};

inline constexpr double kCyclesPerSecond = 3.5e9;
inline constexpr double kLastLevelBytesPerCycle = 24;
inline constexpr double kHandOffCycles = 3000;  // to start the other threads and wait for them

// Of a nest whose extents vary, at one of its samples.
Estimate estimate_nest(const Nest& nest, const Tiling& tiling, const Setting& setting, size_t sample);

// Of `cycles_at(sample)`, over so many. A gain then counts alike at every size.
double geometric_mean(size_t samples, const auto& cycles_at) {
  if (samples <= 1) return cycles_at(0);
  double product = 1;
  for (size_t sample = 0; sample < samples; ++sample) product *= cycles_at(sample);
  return std::pow(product, 1 / static_cast<double>(samples));
}

// A sound tiling for a nest that has no knobs of its own. It points into `orientations`.
Tiling plain_tiling(const Nest& nest, const std::vector<Orientation>& orientations, const Setting& setting);

}  // namespace autotune
