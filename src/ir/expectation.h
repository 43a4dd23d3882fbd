// What a kernel's outputs must be, in the form that a device compares them with.
//
// Integers are exact. So is a quantised value, where every kernel rounds the floats before it alike, as when
// an integer sum is scaled. After other float arithmetic, a value that is within rounding error of a tie may
// go to either side.
#pragma once

#include <optional>
#include <vector>

#include "ir/reference.h"

namespace autotune {

struct Expectation {
  // In the output's type. Or, where ties are open, the middle of what each element may be, in float32.
  Elements values;
  Tolerance tolerance;
  bool has_blanks = false;  // then any value will do where all the bits of an element are set
};

// By TensorId; empty but for the outputs.
std::vector<Expectation> expectations(const Compute& compute, const TensorValues& arguments, int threads,
                                      const Checkpoint& checkpoint);

// Whether it quantises, and the reference in float32 gives every bit of its integers.
bool quantizes_exactly(const Compute& compute);
// The same, but that whatever is near an open tie goes up (1) or down (-1). Nothing if no tie is open.
std::optional<Compute> with_ties_broken(const Compute& compute, int direction);

}  // namespace autotune
