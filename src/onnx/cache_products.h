// Attention as PyTorch spells it: a MatMul by a growing Concat that is first repeated for each head of a
// group, scaled, or turned by way of Reshapes. That would copy the whole cache in each call, so such a
// product is written anew on the cache itself. The scale goes to the other operand.
#pragma once

#include "onnx/expansion.h"

namespace autotune::graph {

bool would_copy_cache(const Graph& graph, const Operation& matmul);
// For one that would.
void expand_cache_product(Expansion& op);

}  // namespace autotune::graph
