// A batch of matrix products: C[b,m,n] = sum over k of A[b,m,k] * B[b,k,n].
#pragma once

#include "ops/epilogue.h"

namespace autotune {

struct MatmulSpec {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;  // A is stored as [b,k,m]
  bool transpose_b = false;  // B is stored as [b,n,k]
  bool constant_b = false;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;

  std::vector<int64_t> a_shape() const;
  std::vector<int64_t> b_shape() const;
  std::vector<int64_t> output_shape() const { return {batch, m, n}; }
  double flops() const;
};

// The tensors are A, B, the epilogue's operands and C. The spatial axes are b, m and n; the reduce axis is k.
Compute compute_of(const MatmulSpec& matmul);

}  // namespace autotune
