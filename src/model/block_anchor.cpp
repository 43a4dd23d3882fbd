#include "model/block_anchor.h"

#include "onnx/block_weights.h"
#include "task/dim_spelling.h"

namespace autotune::graph {

Anchor block_anchor(const Dataflow& flow, const Operation& node, Layout) {
  const BlockMatmulSpec spec = block_matmul_of(node, [&](ValueId id) -> const Value& { return flow[id]; });
  Anchor anchor;
  anchor.spelling = Json::object({{"op", "matmul"},
                                  {"m", spelling_of(spec.m)},
                                  {"n", spec.n},
                                  {"k", spec.k()},
                                  {"block_size", spec.block_size},
                                  {"weight_bits", spec.bits},
                                  {"scale_dtype", name_of(spec.scale_dtype)},
                                  {"dtype", name_of(spec.dtype)}});
  if (spec.zero_dtype) anchor.spelling.set("block_zero_point", name_of(*spec.zero_dtype));
  for (const ValueId input : node.inputs) {
    if (input != kAbsent) anchor.operands.push_back({input});
  }
  anchor.channels = Channels::kLast;
  return anchor;
}

}  // namespace autotune::graph
