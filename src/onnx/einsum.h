// The equation of an Einsum, and the order in which to multiply its operands.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

// With '.' for an ellipsis.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;

  // As ONNX writes it.
  std::string text() const;
};

Equation equation_of(const Operation& einsum);

// An Einsum of one or two operands. They are numbered as those of the whole, and then come the steps'
// results.
struct EinsumStep {
  std::vector<size_t> operands;
  Equation equation;
};

// Steps of which the last has the equation's result. None unless they save enough to be worth their
// intermediate results. The extent of '.' is the product of the ellipsis.
std::vector<EinsumStep> cheaper_steps(const Equation& equation, const std::map<char, double>& extents);

}  // namespace autotune::graph
