// The reference at a few boxes of an output. At the upper end of a range the whole of it would take longer
// than the tuning, and its inputs alone may fill hundreds of megabytes.
#pragma once

#include <vector>

#include "ir/reference.h"
#include "plan/plan.h"

namespace autotune {

// These take a Compute of fixed shapes.

// Roughly, the elements that evaluating it makes and the operations that it interprets.
double reference_cost(const Compute& compute);

struct Sample {
  std::vector<Box> boxes;  // the first corner, the last, and some between
  Elements values;         // of one box after another
  Tolerance tolerance;
};

// For the test arguments, at about that cost. The output has at least one axis and one element, and no stage
// is an update.
Sample sample_reference(const Compute& compute, TensorId output, double cost, int threads,
                        const Checkpoint& checkpoint);

}  // namespace autotune
