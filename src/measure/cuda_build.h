// A user's CUDA kernel to a cubin, with its arguments checked. It needs no GPU.
#pragma once

#include "measure/kernel_planner.h"

namespace autotune {

// Gives the outlined plan its code. Throws as build_kernel does.
BuiltKernel build_cubin(const KernelBuild& job, Plan plan);

}  // namespace autotune
