// The anchor of a product with weights in blocks (onnx/block_weights.h).
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

Anchor block_anchor(const Dataflow& flow, const Operation& node, Layout layout);

}  // namespace autotune::graph
