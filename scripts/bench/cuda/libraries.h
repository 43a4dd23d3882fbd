// NVIDIA's libraries as contenders. TF32 rounds the operands to 10 bits, so it counts as a library apart.
// Each starts at its first task, so that one which cannot start leaves the others in the race.
#pragma once

#include <fmt/core.h>

#include "common/comparison.h"
#include "layer.h"

namespace autotune::bench {

// Takes matmuls, and the 1x1 convolutions that are matmuls.
Library cublas_library(Gpu& gpu, Precision precision);

// Takes two-dimensional convolutions.
Library cudnn_library(Gpu& gpu, Precision precision);

// Both number their versions so: 91900 is 9.19.0.
inline std::string version_text(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

inline Library with_precision(Library library, Precision precision) {
  if (precision == Precision::kTf32) {
    library.name += " TF32";
    library.slack *= 50;
  }
  return library;
}

}  // namespace autotune::bench
