// Inputs on which an algorithm that mixes outputs, such as Winograd's, goes wrong unless it is guarded: the
// usual ones, with an edge between bright and black, an outlier and a NaN.
#pragma once

#include <optional>

#include "ir/reference.h"

namespace autotune {

struct StressCase {
  TensorId image = 0;
  Elements values;  // in place of the image's test data
  TensorId output = 0;
  // The usual tolerance applies. It does not suit a window that holds a huge value, so there the element is
  // blank (see Check).
  Elements expected;
};

// Nothing unless Winograd serves the Compute.
std::optional<StressCase> stress_case(const Compute& compute, int threads, const Checkpoint& checkpoint);

}  // namespace autotune
