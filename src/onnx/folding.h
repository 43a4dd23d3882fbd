// Constant folding: an operator's own definition, run through the reference evaluator.
#pragma once

#include <optional>
#include <vector>

#include "ir/reference.h"
#include "onnx/graph.h"

namespace autotune::graph {

// The output of a Compute whose arguments are all constant, rounded as a kernel would round it. Every
// constant is calculated here: those that decide shapes while a model is read, and weights while it is
// compiled.
Elements fold(const Compute& compute, TensorValues arguments, int threads);

// For a node that has a definition, inputs whose data is at hand, and outputs with shapes and readable types.
// Gives each output's data, or nothing for a form of the operator that is not defined. `operations` is what
// it may spend, and it gives up when that runs out. Throws InputError if the node asserts what is false.
std::optional<std::vector<LiteralPtr>> fold(const Graph& graph, const Node& node, double& operations);

}  // namespace autotune::graph
