// Checks a model's kernels against the reference, as they are in the model: with its tails, its strides and
// whatever config they ended up with. A trial has seen none of those.
#pragma once

#include "run/running.h"

namespace autotune::model {

// Runs the very code of each distinct step by itself, at two sets of sizes if they vary. Throws NoValidKernel
// for one that is wrong. Returns how many were passed over: as too large for this machine to work out their
// reference, or as no sizes were found at which they run.
int64_t check_kernels(const Model& model, const Executable& executable, Runner& runner);

}  // namespace autotune::model
