// Recognises the activation that follows a value, whether it is one node or spelled out in pieces. It goes by
// structure and constants, and only names the epilogue's steps: it calculates nothing.
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

struct Activation {
  Nodes nodes;  // in the graph's order. They alone read `x` and each other's results, but for the last one's
  Json::Array steps;
};

// The one of most nodes, if there are several. `x` is a node's output, and of known shape.
std::optional<Activation> activation_after(const Dataflow& flow, ValueId x, const Claimed& claimed);

}  // namespace autotune::graph
