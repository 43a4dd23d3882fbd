// Constant folding: an operator's own definition, run through the reference evaluator.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/reference.h"
#include "onnx/graph.h"

namespace autotune::graph {

// The output of a Compute whose arguments are all constant, rounded as a kernel would round it. Every
// constant is calculated here: those that decide shapes while a model is read, and weights while it is
// compiled.
Elements fold(const Compute& compute, TensorValues arguments, int threads);

// Each output's data, or nothing if the node was not folded.
using FoldedOutputs = std::optional<std::vector<LiteralPtr>>;

// It remembers small results, since a model repeats its arithmetic on shapes, and is built many times
// (sizes.h).
class Folder {
 public:
  // For a node that has a definition, inputs whose data is at hand, and outputs with shapes and readable
  // types. It gives up on a form of the operator that is not defined, and when it has spent its `operations`.
  // Throws InputError if the node asserts what is false.
  FoldedOutputs fold(const Graph& graph, const Operation& node, double& operations);

 private:
  std::unordered_map<std::string, FoldedOutputs> remembered_;
};

}  // namespace autotune::graph
