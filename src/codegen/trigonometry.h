// The circular functions and their inverses, on the terms of vector_math.h.
#pragma once

#include "codegen/float_value.h"

namespace autotune {

// These three branch to a slow reduction if some lane is beyond 2^24.
FloatValue sine(FloatValue x);
FloatValue cosine(FloatValue x);
FloatValue tangent(FloatValue x);

FloatValue arc_sine(FloatValue x);
FloatValue arc_cosine(FloatValue x);
FloatValue arc_tangent(FloatValue x);

}  // namespace autotune
