// The inputs on which a Compute is checked. They are chosen so that a right kernel is close to the
// reference and a wrong one is not: results of order one, and nothing near a pole.
#pragma once

#include "ir/compute.h"
#include "support/seeded.h"

namespace autotune {

// Depends on nothing but the Compute.
SeededData test_data(const Compute& compute, TensorId argument);

}  // namespace autotune
