#include "ir/block_product.h"

#include <vector>

#include "ir/traverse.h"

namespace autotune {

Expr bit_field(const Expr& packed, const Expr& position, int bits) {
  const Expr whole = cast(packed, DType::kInt32);
  return bits == 8 ? whole
                   : bitwise(Op::kBitAnd, bitwise(Op::kShiftRight, whole, position * bits), (1 << bits) - 1);
}

Stage stage_of(const Compute& compute, const BlockProduct& product) {
  const Dims& stored = compute.tensors[product.weights].shape;
  const Axis m{"m", compute.tensors[product.rows].shape[0]};
  const Axis n{"n", stored[0]};
  const Axis block{"block", stored[1]};
  const Axis byte{"byte", stored[2]};
  const Axis field{"field", product.fields_in_byte()};
  const std::vector<Axis> depth = {block, byte, field};
  const auto of_block = [&](TensorId tensor, const Axis& line) {
    return cast(compute.at(tensor, {line.index(), block.index()}), DType::kFloat32);
  };

  Expr left =
      cast(compute.at(product.rows, {m.index(), linearize(indices_of(depth), depth)}), DType::kFloat32);
  if (product.row_scales) left = left * of_block(*product.row_scales, m);
  const Expr packed = compute.at(product.weights, {n.index(), block.index(), byte.index()});
  const Expr weight = bit_field(packed, field.index(), product.bits);
  const Expr centered = product.zeros ? cast(weight, DType::kFloat32) - of_block(*product.zeros, n)
                                      : cast(weight - product.usual_zero(), DType::kFloat32);
  return {.spatial = {m, n},
          .indices = {m.index(), n.index()},
          .reduce = depth,
          .body = left * (centered * of_block(product.scales, n))};
}

std::optional<BlockProduct> block_product_of(const Compute& compute, const Stage& stage) {
  if (stage.reduce.size() != 3 || stage.reduce[2].name != "field" || stage.reduction != Reduction::kSum)
    return std::nullopt;
  const std::vector<Expr> loads = parts_of(stage.body, Op::kLoad);
  const size_t weights = !loads.empty() && loads[0]->dtype() == DType::kInt8 ? 2 : 1;
  const Dim& fields = stage.reduce[2].extent;
  if (loads.size() < weights + 2 || (fields != 1 && fields != 2 && fields != 4)) return std::nullopt;
  for (size_t i = 0; i < loads.size(); ++i) {
    if (loads[i]->indices().size() != (i == weights ? 3U : 2U)) return std::nullopt;
  }
  BlockProduct product{.rows = loads[0]->tensor(),
                       .weights = loads[weights]->tensor(),
                       .scales = loads.back()->tensor(),
                       .bits = 8 / static_cast<int>(fields.fixed())};
  if (weights == 2) product.row_scales = loads[1]->tensor();
  if (loads.size() > weights + 2) product.zeros = loads[weights + 1]->tensor();
  const Stage alike = stage_of(compute, product);
  const bool is_alike = alike.body == stage.body && extents_of(alike.spatial) == extents_of(stage.spatial) &&
                        extents_of(alike.reduce) == extents_of(stage.reduce);
  return is_alike ? std::optional(product) : std::nullopt;
}

}  // namespace autotune
