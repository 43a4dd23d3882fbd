#include "ops/block_matmul.h"

#include <utility>

#include "ir/block_product.h"

namespace autotune {

Compute compute_of(const BlockMatmulSpec& matmul) {
  Compute compute;
  BlockProduct product{.bits = matmul.bits};
  product.rows = compute.add({"A", {matmul.m, matmul.k()}, Role::kInput, matmul.dtype});
  if (!is_float(matmul.dtype)) product.row_scales = compute.add({"A_scales", {matmul.m, matmul.blocks}});
  const int64_t bytes = matmul.block_size / product.fields_in_byte();
  product.weights = compute.add({"B", {matmul.n, matmul.blocks, bytes}, Role::kConstant, DType::kUInt8});
  if (matmul.zero_dtype)
    product.zeros = compute.add({"B_zeros", {matmul.n, matmul.blocks}, Role::kConstant, *matmul.zero_dtype});
  product.scales = compute.add({"B_scales", {matmul.n, matmul.blocks}, Role::kConstant, matmul.scale_dtype});

  Stage stage = stage_of(compute, product);
  const Channel column{stage.indices[1], matmul.n};
  add_output_stage(compute, std::move(stage), matmul.epilogue, {"C", {matmul.m, matmul.n}, Role::kOutput},
                   column);
  return compute;
}

}  // namespace autotune
