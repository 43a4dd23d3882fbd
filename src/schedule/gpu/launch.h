// What a GPU kernel asks of the device, and what the GPU schedules share.
//
// Where sizes vary, a tiling is fitted to the largest call and estimated at the nest's samples. Only the
// lowering works with formulas, as a search asks for thousands of tilings.
#pragma once

#include "ir/program.h"
#include "ir/traverse.h"
#include "schedule/nest.h"
#include "support/units.h"
#include "target/target.h"

namespace autotune {

struct LaunchNeeds {
  int64_t blocks = 1;  // in the largest call
  int64_t threads = 1;
  int64_t registers = 0;  // of a thread; a guess on the safe side
  int64_t shared_bytes = 0;

  bool registers_fit(const GpuLimits& gpu) const;
  // The blocks that one unit runs at once.
  int64_t resident_blocks(const GpuLimits& gpu) const;
};

// Of the axes together, and never below 1.
int64_t most_points(const std::vector<Axis>& axes);
int64_t fewest_points(const std::vector<Axis>& axes);

// What estimates take. A nest of fixed extents stands for all its samples.
inline const Nest& sample_at(const Nest& nest, size_t sample) {
  return *(nest.is_open() ? &nest.samples[sample] : &nest);
}

// That one value takes.
inline int registers_for(DType dtype) { return size_of(dtype) > 4 ? 2 : 1; }

// What one thread does, for the estimate.
struct ThreadWork {
  double instructions = 0;
  double waits = 0;  // for global memory, one after another
};

// Of the operands and the result, each once.
double distinct_bytes(const Nest& nest);
// Of a launch whose arithmetic and traffic take so long, and mostly overlap.
Seconds overlapped_launch(Seconds busy, Seconds moving);

// `traffic` is the bytes that all blocks together ask of the last-level cache.
Seconds launch_seconds(const Nest& nest, const LaunchNeeds& launch, int64_t all_blocks,
                       const ThreadWork& work, double traffic, const GpuLimits& gpu);

// To write and add up the parts of a split reduction.
Seconds split_seconds(const Nest& nest, int64_t parts, const GpuLimits& gpu);

// The most parts, up to `wanted`, into which so many steps can be split with none empty. A smaller call may
// leave some empty, and those give the identity.
int64_t fit_split(const Nest& nest, int64_t wanted, int64_t steps, const GpuLimits& gpu);

TensorId add_buffer(Program& program, std::string name, const Dim& elements, Role role, DType dtype);
// Names an index for the rest of the block.
Expr named_in(Block& block, const std::string& name, const Expr& value);
// The same, for one that is known to be from 0 to below the axis's extent.
Expr named_in(Block& block, const Axis& axis, const Expr& value);

// Where a nest's totals go: through its tail into its destination, or, for one part of a split
// reduction, into a temporary that a second kernel adds up.
class ResultWriter {
 public:
  ResultWriter(const Nest& nest, int64_t parts, Program& program);

  Store store(const Bindings& point, const Expr& part, const Expr& total, const Expr& when) const;
  // The second kernel's stage, if there is one.
  std::optional<FlatStage> summing_stage() const;

 private:
  Expr partial(const Expr& part) const;

  const Nest& nest_;
  int64_t parts_;
  TensorId partials_ = 0;
};

}  // namespace autotune
