// The truth that kernels are checked against: a Compute interpreted as written, in float64.
// It shares nothing with the scheduler or the code generator, so it cannot share their mistakes.
#pragma once

#include <functional>
#include <vector>

#include "ir/test_data.h"

namespace autotune {

// By TensorId; empty for a tensor that has no values here.
using TensorValues = std::vector<std::vector<float>>;

// Every argument filled with its test_data. Here and in the outputs, values are rounded to their dtype.
TensorValues test_arguments(const Compute& compute);

// Called many times a second, on any thread. It abandons the work by throwing.
using Checkpoint = std::function<void()>;

// The truth is in float64. The other way shows how far a right kernel may stray from it: each operation is
// rounded as a kernel's is, though sums are not, and a NaN survives min and max.
struct Arithmetic {
  bool is_float32 = false;
  double function_error = 0;  // relative, in exp, tanh and the like
  // Those are numbered, and the ones with this bit err the other way, so that errors do not always cancel.
  unsigned turning_bit = 0;
};

// From the arguments' values, those of the outputs.
TensorValues evaluate_reference(
    const Compute& compute, TensorValues arguments, int threads, const Checkpoint& checkpoint = [] {},
    Arithmetic arithmetic = {});

// An element is right if |found - expected| <= absolute + relative * |expected|.
struct Tolerance {
  float absolute = 0;
  float relative = 0;
};

Tolerance tolerance_for(const Compute& compute, TensorId output, const std::vector<float>& expected);

}  // namespace autotune
