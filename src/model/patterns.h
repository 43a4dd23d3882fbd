// Describes a value by the nodes that make it, and finds where a graph fits such a description.
#pragma once

#include <map>
#include <string_view>

#include "model/dataflow.h"

namespace autotune::graph {

struct Pattern {
  enum class Kind : uint8_t { kNamed, kNumber, kNode, kProduct, kEither };
  Kind kind = Kind::kNamed;
  std::string_view text;  // the name, or the node's operator
  double number = 0;
  std::vector<Pattern> parts;  // the node's inputs, the factors or the alternatives
};

namespace pattern {

// Any value, but the same one wherever the name occurs.
Pattern named(std::string_view name);
// A scalar that spells this number, or is the number as the scalar's type rounds it.
Pattern number(double value);
// The two inputs of Add, Mul, Max and Min may come in either order.
Pattern op(std::string_view name, std::vector<Pattern> inputs);
// Muls, in any order and bracketing. A `number` among the factors may also be a Div by its reciprocal.
Pattern product(std::vector<Pattern> factors);
Pattern either(std::vector<Pattern> choices);

}  // namespace pattern

struct PatternMatch {
  std::map<std::string_view, ValueId> values;  // by name
  Nodes nodes;                                 // the outermost first

  ValueId operator[](std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? found->second : kAbsent;
  }
};

// Every way to extend `known` so that the value fits the pattern. A value that has a name is one factor.
std::vector<PatternMatch> matches(const Dataflow& flow, const Pattern& pattern, ValueId value,
                                  const PatternMatch& known = {});

// Exactly, if a float can hold the number. Exporters write others, such as 1/6, to six digits or more.
bool is_spelling_of(double written, double number);

// The number as an element of that type holds it.
double rounded_to(ElementType type, double number);

}  // namespace autotune::graph
