#include "onnx/einsum.h"

#include <algorithm>
#include <map>

namespace autotune::graph {

Equation equation_of(const Operation& einsum) {
  std::string text = einsum.text("equation", "");
  std::erase(text, ' ');
  const auto both_dots = [](char a, char b) { return a == '.' && b == '.'; };
  text.erase(std::unique(text.begin(), text.end(), both_dots), text.end());
  const size_t arrow = text.find("->");

  Equation equation{.inputs = {""}};
  std::map<char, int> uses;
  for (const char label : text.substr(0, arrow)) {
    if (label == ',') {
      equation.inputs.emplace_back();
    } else {
      equation.inputs.back() += label;
      ++uses[label];
    }
  }
  if (arrow != std::string::npos) {
    equation.output = text.substr(arrow + 2);
    return equation;
  }
  // The implicit output: the ellipsis, which sorts first, and then the labels that occur once.
  for (const auto& [label, count] : uses) {
    if (label == '.' || count == 1) equation.output += label;
  }
  return equation;
}

}  // namespace autotune::graph
