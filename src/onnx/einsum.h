// The equation of an Einsum.
#pragma once

#include <string>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

// With '.' for an ellipsis.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

Equation equation_of(const Operation& einsum);

}  // namespace autotune::graph
