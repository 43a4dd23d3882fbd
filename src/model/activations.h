// Recognises the activation that follows a value, whether it is one node or spelled out in pieces.
//
// Exporters order and bracket the pieces in countless ways. So there is no pattern for each: the nodes are
// evaluated at sample points, and the curve is compared with those of the epilogue's steps.
#pragma once

#include "model/draft.h"

namespace autotune::graph {

struct Activation {
  Nodes nodes;  // they alone read `x` and each other's results, but for the last one's
  Json::Array steps;
};

// The one of most nodes, if there are several. `x` is a node's output, and of known shape.
std::optional<Activation> activation_after(const Dataflow& flow, ValueId x, const Claimed& claimed);

}  // namespace autotune::graph
