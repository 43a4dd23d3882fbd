// Finds the contraction in a sum that a user wrote, since that is what the scheduler does best.
#pragma once

#include "ir/compute.h"

namespace autotune {

// Moves the factors that do not vary along the sum into the tail, if that leaves a product of two elements.
void hoist_steady_factor(const Compute& compute, Stage& stage);

}  // namespace autotune
