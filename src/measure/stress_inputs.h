// Inputs on which an algorithm that mixes outputs, such as Winograd's, goes wrong unless it is guarded: the
// usual ones, with an edge between bright and black, an outlier and a NaN.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "measure/sampled_reference.h"

namespace autotune {

// The data of one call.
struct CheckedData {
  std::string what;                     // for a message, such as "inputs whose sums are small"
  std::map<TensorId, Elements> inputs;  // in place of the test data
  std::map<TensorId, Sample> outputs;
};

// Nothing unless Winograd serves the Compute, in floats. The usual tolerance applies. It does not suit a
// window that holds a huge value, so there the element is blank.
std::optional<CheckedData> stress_case(const Compute& compute, Tolerance usual, int threads,
                                       const Checkpoint& checkpoint);

}  // namespace autotune
