// The discrete Fourier transform as matrix products, which are tuned like any others.
//
// A short one is a single product. A long one is split by Cooley and Tukey's algorithm into a few short ones
// with twiddle factors between them, or by Bluestein's if its length has a large prime factor.
#pragma once

#include <complex>

#include "onnx/expansion.h"

namespace autotune::graph {

constexpr int64_t kLongestTransform = 1 << 22;

// exp(2 pi i * power / order), whose parts are exact where they are 0 or 1.
std::complex<double> root_of_unity(int64_t power, int64_t order);

struct FourierSpec {
  int64_t length = 1;
  int64_t outputs = 1;   // the first ones
  int sign = -1;         // of the exponent
  bool is_real = false;  // the result's imaginary parts are not wanted
};

// From [rows, inputs, 1 or 2] to [rows, outputs, 2 or 1], with no division by the length. The last axis has
// the real and imaginary parts. `x` is not empty; if it has fewer inputs than the length, the rest are zeros.
// Only its rows may be open.
ValueId fourier_transform(Expansion& op, ValueId x, const FourierSpec& spec);

}  // namespace autotune::graph
