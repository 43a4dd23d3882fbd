// A batch of matrix products: C[b,m,n] = sum over k of A[b,m,k] * B[b,k,n].
#pragma once

#include "ops/epilogue.h"

namespace autotune {

// An operand that lacks a dimension of the batch is the same all along it.
struct BatchDimension {
  Dim in_a = 1;  // each extent is the other one, or 1
  Dim in_b = 1;

  Dim extent() const { return in_a == 1 ? in_b : in_a; }
};

struct MatmulSpec {
  std::vector<BatchDimension> batch = {{}};
  Dim m = 1;
  Dim n = 1;
  Dim k = 1;
  bool transpose_a = false;  // A is stored as [b,k,m]
  bool transpose_b = false;  // B is stored as [b,n,k]
  bool constant_a = false;
  bool constant_b = false;
  DType dtype = DType::kFloat32;  // of A
  std::optional<IntegerOperands> integers;
  Epilogue epilogue;

  // In these, a tensor's batch is one dimension.
  Dims a_shape() const;
  Dims b_shape() const;
  Dims output_shape() const;
};

// The tensors are A, B, their zero points, the epilogue's operands and C. The spatial axes are b (then b2,
// b3...), m and n; the reduce axis is k.
Compute compute_of(const MatmulSpec& matmul);

}  // namespace autotune
