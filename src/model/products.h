// The anchors that are matrix products or other contractions. They throw InputError as anchor_of does.
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

// For Gemm, MatMul and MatMulInteger.
Anchor matmul_of(const Dataflow& flow, const Operation& node);

bool sums_over_an_index(const Operation& einsum);
Anchor einsum_of(const Dataflow& flow, const Operation& einsum);

}  // namespace autotune::graph
