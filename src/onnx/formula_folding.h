// Values that follow from sizes: an operator's own definition, run on elements that are formulas.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

// As in Value::formulas.
using Formulas = std::shared_ptr<const std::vector<Expr>>;

struct FoldedFormulas {
  std::vector<Formulas> outputs;
  std::vector<SizeRule> assertions;  // the node's own, such as that it divides by no zero
};

// For a node whose outputs have shapes and types. Nothing unless they are small and follow from constants and
// sizes alone. `given` has the formulas of values that carry none.
std::optional<FoldedFormulas> fold_formulas(const Graph& graph, const Operation& node,
                                            const std::map<ValueId, Formulas>& given = {});

// A bool value as a condition on sizes, if it follows from those and from inputs of one integer or bool. Such
// inputs become the graph's `scalar_sizes`.
std::optional<Expr> condition_on_sizes(Graph& graph, ValueId condition);

}  // namespace autotune::graph
