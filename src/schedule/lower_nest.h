// A tiled nest as loops. tiling.h draws their order.
#pragma once

#include "ir/program.h"
#include "schedule/streaming.h"
#include "schedule/tiling.h"

namespace autotune {

// Each adds to the program the buffers that the nest needs, and the setup kernels that pack its constants.

// The nest as a kernel, whose work items the threads share.
void lower_as_kernel(const Nest& nest, const Tiling& tiling, const Target& target, Program& program);

// The whole nest on one thread, for use inside another kernel's work item.
Block lower_in_place(const Nest& nest, const Tiling& tiling, const Target& target, Program& program,
                     const std::vector<Stream>& streams = {});

}  // namespace autotune
