// How each ONNX operator that is no task makes its results' fields from those of its inputs.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "model/builder.h"
#include "onnx/graph.h"

namespace autotune::model {

struct Call {
  const graph::Graph& graph;
  const graph::Node& node;
  Builder& builder;
  std::vector<FieldPtr> inputs;   // null where one is left out
  std::vector<FieldPtr> results;  // with their shapes, but as yet no elements; null where one is not wanted

  FieldPtr input(size_t position) const { return position < inputs.size() ? inputs[position] : nullptr; }
  const Shape& shape() const { return results.at(0)->shape; }
  size_t axis() const { return static_cast<size_t>(node.integer("axis")); }

  void yield(Field::Element at, size_t position = 0) const {
    if (position < results.size() && results[position] != nullptr) results[position]->at = std::move(at);
  }
  void yield(const FieldPtr& field, size_t position = 0) const {
    yield([field](const Indices& indices) { return field->at(indices); }, position);
  }
};

// Throws InputError for a form of its operator that it cannot do.
using Rule = std::function<void(const Call&)>;
using Rules = std::map<std::string, Rule>;

Rules elementwise_rules();
Rules movement_rules();
// For the few forms of reducing operators that no task covers.
Rules reducing_rules();
void lower_resize(const Call& call);

// Rounded towards zero, but never to fall short of a whole number that it misses only by rounding.
Expr whole_number(const Expr& x);

// A BatchNormalization as `factor * x + term`, both shaped like its parameters.
struct Line {
  FieldPtr factor;
  FieldPtr term;
};
Line line_of_batch_norm(const graph::Node& node, const std::vector<FieldPtr>& inputs);

}  // namespace autotune::model
