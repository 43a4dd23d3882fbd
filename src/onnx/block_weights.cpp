#include "onnx/block_weights.h"

#include <vector>

namespace autotune::graph {

BlockMatmulSpec block_matmul_of(const Operation& node, const std::function<const Value&(ValueId)>& value_of) {
  const Shape& rows = value_of(node.input(kBlockRows)).shape.value();
  const Shape& stored = value_of(node.input(kBlockWeights)).shape.value();
  const auto type = [&](BlockInput input) { return value_of(node.input(input)).type.dtype(); };
  const int64_t bits = node.integer("bits");
  return {.m = count_of(part_of(rows, 0, std::ssize(rows) - 1)),
          .n = stored[0].fixed(),
          .blocks = stored[1].fixed(),
          .block_size = stored[2].fixed() * 8 / bits,
          .bits = static_cast<int>(bits),
          .dtype = type(kBlockRows),
          .scale_dtype = type(kBlockScales),
          .zero_dtype = node.input(kBlockZeros) != kAbsent ? std::optional(type(kBlockZeros)) : std::nullopt};
}

ValueId block_product(Expansion& op, ValueId rows, const BlockWeights& weights, bool rounds) {
  const Shape stored = op.shape(weights.bytes), given = op.shape(rows);
  const Shape leading = part_of(given, 0, std::ssize(given) - 1);
  const Dim block_size = stored[2] * (8 / weights.bits), depth = stored[1] * block_size;
  if (given.back() != depth) {
    Dims pads(2 * given.size(), 0);
    pads.back() = depth - given.back();
    rows = op.apply("Pad", {rows, op.dims(pads)});
  }
  ValueId row_scales = kAbsent;
  if (rounds) {
    const Expansion::Ids rounded =
        op.apply_many("autotune.RoundBlocks", {op.reshape(rows, leading + Dims{stored[1], block_size})}, 2);
    rows = op.reshape(rounded[0], leading + Dims{depth});
    row_scales = rounded[1];
  }
  return op.apply(kBlockMatMul, {rows, row_scales, weights.bytes, weights.zeros, weights.scales},
                  {{"bits", weights.bits}});
}

DType narrowest_type(const Value& scales) {
  const DType given = scales.type.dtype();
  if (is_short_float(given)) return given;
  if (given != DType::kFloat32 || !scales.data || scales.is_fill) return DType::kFloat32;
  const std::vector<float> values = scales.data()->elements().floats();
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    std::vector<float> rounded = values;
    round_to(dtype, rounded);
    if (rounded == values) return dtype;
  }
  return given;
}

}  // namespace autotune::graph
