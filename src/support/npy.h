// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace autotune {

struct NpyArray {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::string bytes;  // little-endian and row-major, however the file had them
};

// Throws InputError.
NpyArray parse_npy(std::string_view file);

// Bytes that are `bools` are marked so. NumPy has no bfloat16, which is therefore widened to float32.
std::string npy_file(const NpyArray& array, bool bools = false);

}  // namespace autotune
