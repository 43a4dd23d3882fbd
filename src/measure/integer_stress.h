// Inputs on which a sum of integers shows what random ones hide.
//
// At the ends of the operands' ranges, an intermediate that is too narrow overflows. Near their zero points,
// the sums are so small that no scale drops their last bit. Every kind of data runs on the same compiled
// kernel.
#pragma once

#include <vector>

#include "measure/stress_inputs.h"

namespace autotune {

// Whether a stage sums integers, or their products.
bool sums_integers(const Compute& compute);

// For a Compute of fixed shapes; none unless it sums integers.
std::vector<CheckedData> integer_stress_cases(const Compute& compute, int threads,
                                              const Checkpoint& checkpoint);

}  // namespace autotune
