// How large an array's elements are, for the tolerance of those that cancellation has left small.
//
// A mean would follow one huge element, and a median a sentinel that fills half the array. So each distinct
// value counts once, and whatever lies far above the others is left out.
#pragma once

#include <string_view>

#include "support/dtype.h"

namespace autotune {

// Of the finite elements.
struct Magnitudes {
  double largest = 0;
  double rms = 0;       // 1 if all are zero
  double ordinary = 0;  // the RMS without the outliers
  double small = 0;     // of the distinct values, only stragglers lie below it
};

// No element up to `never_huge` is an outlier.
Magnitudes magnitudes_of(DType dtype, std::string_view elements, double never_huge = 0);

}  // namespace autotune
