// A GPU's emitted kernels come with no runtime, so their header works out each launch's blocks by itself.
#pragma once

#include <string>

#include "plan/plan.h"

namespace autotune::exported {

// PREFIX_sizes, PREFIX_ranges, PREFIX_SIZES_BUFFER and PREFIX_blocks, as C that is also C++.
std::string blocks_function(const std::string& prefix, const Plan& plan);

}  // namespace autotune::exported
