#include "ops/matmul.h"

namespace autotune {
namespace {

// A matrix's shape or index, in memory order.
template <typename T>
std::vector<T> as_stored(bool transposed, const T& batch, const T& row, const T& column) {
  return {batch, transposed ? column : row, transposed ? row : column};
}

}  // namespace

std::vector<int64_t> MatmulSpec::a_shape() const { return as_stored(transpose_a, batch, m, k); }
std::vector<int64_t> MatmulSpec::b_shape() const { return as_stored(transpose_b, batch, k, n); }

double MatmulSpec::flops() const { return 2.0 * static_cast<double>(batch * k) * static_cast<double>(m * n); }

Compute compute_of(const MatmulSpec& matmul) {
  Compute compute;
  const Role role_of_b = matmul.constant_b ? Role::kConstant : Role::kInput;
  const TensorId left = compute.add({"A", matmul.a_shape(), Role::kInput, matmul.dtype});
  const TensorId right = compute.add({"B", matmul.b_shape(), role_of_b, matmul.dtype});

  const Axis b{"b", matmul.batch};
  const Axis m{"m", matmul.m};
  const Axis n{"n", matmul.n};
  const Axis k{"k", matmul.k};
  Stage stage{.spatial = {b, m, n},
              .indices = indices_of({b, m, n}),
              .reduce = {k},
              .body = compute.at(left, indices_of(as_stored(matmul.transpose_a, b, m, k))) *
                      compute.at(right, indices_of(as_stored(matmul.transpose_b, b, k, n)))};
  add_output_stage(compute, std::move(stage), matmul.epilogue,
                   {"C", matmul.output_shape(), Role::kOutput, matmul.dtype}, /*channel_dimension=*/2);
  return compute;
}

}  // namespace autotune
