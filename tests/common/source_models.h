// Models as a host would hand them over, with every value declared.
#pragma once

#include <string>
#include <vector>

#include "parts/piece.h"

namespace autotune::source_models {

class Sketch {
 public:
  // An extent of -1 is open.
  Sketch& input(const std::string& name, const graph::Ints& shape, DType type = DType::kFloat32) {
    graph::Declared& declared = declare(name, type);
    declared.dims.emplace();
    for (const int64_t extent : shape)
      declared.dims->push_back({extent >= 0 ? std::optional(extent) : std::nullopt});
    graph().inputs.push_back(declared);
    return *this;
  }

  Sketch& constant(const std::string& name, const graph::Literal& literal) {
    declare(name, literal.type());
    graph().initializers.push_back({name, literal.type(), literal.shape(), true});
    piece_.constants[name] = *piece_.copies.emplace_back(literal.elements().bytes());
    return *this;
  }

  // It has the name of its output.
  Sketch& node(const std::string& op, std::vector<std::string> inputs, const std::string& output,
               DType type = DType::kFloat32, graph::SourceAttributes attributes = {}) {
    declare(output, type);
    graph().nodes.push_back({.op = op,
                             .name = output,
                             .inputs = std::move(inputs),
                             .outputs = {output},
                             .attributes = std::move(attributes)});
    return *this;
  }

  parts::Piece piece(std::vector<std::string> outputs) const {
    parts::Piece made = piece_;
    made.model.graph.outputs = std::move(outputs);
    return made;
  }

  // As a file would hold it.
  std::string bytes(std::vector<std::string> outputs) const {
    parts::Piece made = piece(std::move(outputs));
    for (graph::Value& value : made.model.graph.initializers)
      attach_bytes(value, [bytes = made.constants.at(value.name)] { return std::string(bytes); });
    return write_model(made.model);
  }

 private:
  graph::SourceGraph& graph() { return piece_.model.graph; }
  graph::Declared& declare(const std::string& name, DType type) {
    return graph().declared[name] = {name, type};
  }

  parts::Piece piece_{{.opset = 17}};
};

// The matrix that doubles a row of this length.
inline graph::Literal doubling(int64_t length) {
  graph::Reals values(length * length);
  for (int64_t i = 0; i < length; ++i) values[i * length + i] = 2;
  return graph::Literal::of_reals(values, {length, length});
}

// 1, 2, 3... from `first`.
inline std::vector<float> counting(int64_t count, int first = 1) {
  std::vector<float> values;
  while (std::ssize(values) < count) values.push_back(static_cast<float>(first++));
  return values;
}

inline std::vector<float> doubled(std::vector<float> values) {
  for (float& value : values) value *= 2;
  return values;
}

}  // namespace autotune::source_models
