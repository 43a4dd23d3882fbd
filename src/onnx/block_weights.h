// The one node that every product with weights in blocks becomes, and that is the anchor of its task.
#pragma once

#include <functional>
#include <string_view>

#include "onnx/expansion.h"
#include "ops/block_matmul.h"

namespace autotune::graph {

// Its inputs are the arguments of that Compute, though the rows may have any number of axes.
inline constexpr std::string_view kBlockMatMul = "autotune.BlockMatMul";
enum BlockInput : uint8_t { kBlockRows, kBlockRowScales, kBlockWeights, kBlockZeros, kBlockScales };

BlockMatmulSpec block_matmul_of(const Operation& node, const std::function<const Value&(ValueId)>& value_of);

struct BlockWeights {
  ValueId bytes = kAbsent;   // [n, blocks, bytes]
  ValueId scales = kAbsent;  // [n, blocks]
  ValueId zeros = kAbsent;   // the same, of uint8 or float32
  int64_t bits = 4;
};

// Of float32 rows, which may end within the last block. If `rounds`, their blocks become int8 first.
ValueId block_product(Expansion& op, ValueId rows, const BlockWeights& weights, bool rounds);

// That holds every one of these scales exactly. A model that was trained in 16 bits often has no finer ones,
// and with one row a product is bound by the bytes that it reads.
DType narrowest_type(const Value& scales);

}  // namespace autotune::graph
