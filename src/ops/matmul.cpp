#include "ops/matmul.h"

#include <functional>

namespace autotune {
namespace {

// A matrix's shape or index, in memory order.
template <typename T>
std::vector<T> as_stored(bool transposed, const T& batch, const T& row, const T& column) {
  return {batch, transposed ? column : row, transposed ? row : column};
}

// The batch axes that a tensor has, given the member of BatchDimension that says its extent.
std::vector<Axis> batch_axes(const MatmulSpec& matmul, auto extent) {
  std::vector<Axis> axes;
  for (const BatchDimension& dimension : matmul.batch) {
    std::string name = "b";
    if (!axes.empty()) name += std::to_string(axes.size() + 1);
    axes.push_back({name, std::invoke(extent, dimension)});
  }
  return axes;
}

Expr position_in(const std::vector<Axis>& axes) { return linearize(indices_of(axes), axes); }

Role role_of(bool constant) { return constant ? Role::kConstant : Role::kInput; }

}  // namespace

Dims MatmulSpec::a_shape() const {
  return as_stored(transpose_a, volume(batch_axes(*this, &BatchDimension::in_a)), m, k);
}

Dims MatmulSpec::b_shape() const {
  return as_stored(transpose_b, volume(batch_axes(*this, &BatchDimension::in_b)), k, n);
}

Dims MatmulSpec::output_shape() const { return {volume(batch_axes(*this, &BatchDimension::extent)), m, n}; }

Compute compute_of(const MatmulSpec& matmul) {
  Compute compute;
  const std::vector<Axis> batch = batch_axes(matmul, &BatchDimension::extent);
  const Expr batch_of_a = position_in(batch_axes(matmul, &BatchDimension::in_a));
  const Expr batch_of_b = position_in(batch_axes(matmul, &BatchDimension::in_b));
  const Axis m{"m", matmul.m};
  const Axis n{"n", matmul.n};
  const Axis k{"k", matmul.k};
  const Channel column{n.index(), n.extent};
  const ProductOperands operands(compute, {"A", matmul.a_shape(), role_of(matmul.constant_a), matmul.dtype},
                                 {"B", matmul.b_shape(), role_of(matmul.constant_b), matmul.dtype},
                                 matmul.integers, column);
  Stage stage{.spatial = batch,
              .indices = {position_in(batch), m.index(), n.index()},
              .reduce = {k},
              .body = operands.input(as_stored(matmul.transpose_a, batch_of_a, m.index(), k.index())) *
                      operands.weight(as_stored(matmul.transpose_b, batch_of_b, k.index(), n.index()))};
  stage.spatial.insert(stage.spatial.end(), {m, n});
  add_output_stage(compute, std::move(stage), matmul.epilogue,
                   {"C", matmul.output_shape(), Role::kOutput, operands.result_type()}, column);
  return compute;
}

}  // namespace autotune
