// How many threads a block may have on an OpenCL device, whatever its kernel.
//
// A driver tells that only of a kernel that it has compiled: Mali's Midgard claims 256 for the device, and
// gives 64 to a kernel with many registers. So one is compiled that is as demanding as any of the
// scheduler's.
#pragma once

#include "target/opencl_inquiry.h"

namespace autotune::opencl {

// At most `gpu.max_threads`. If the driver compiles nothing, that is left for the first trial to explain.
int threads_for_any_kernel(at_opencl& own, const GpuLimits& gpu);

}  // namespace autotune::opencl
