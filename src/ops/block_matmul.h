// A matrix product with constant weights that are quantised in blocks, as ir/block_product.h describes.
#pragma once

#include <optional>

#include "ops/epilogue.h"

namespace autotune {

struct BlockMatmulSpec {
  Dim m = 1;
  int64_t n = 1;
  int64_t blocks = 1;
  int64_t block_size = 32;  // it fills whole bytes
  int bits = 4;
  DType dtype = DType::kFloat32;  // of A; if it is int8, each of its blocks has a scale too
  DType scale_dtype = DType::kFloat32;
  std::optional<DType> zero_dtype;
  Epilogue epilogue;

  int64_t k() const { return blocks * block_size; }
};

// The tensors are A, its scales, B, its zero points, its scales, the epilogue's operands and C, which is
// float32.
Compute compute_of(const BlockMatmulSpec& matmul);

}  // namespace autotune
