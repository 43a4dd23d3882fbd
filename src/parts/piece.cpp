#include "parts/piece.h"

#include <fmt/core.h>

#include <unordered_map>
#include <unordered_set>

#include "support/text.h"

namespace autotune::parts {

void Piece::copy_constants() {
  for (auto& [name, bytes] : constants)
    bytes = *copies.emplace_back(std::make_shared<const std::string>(bytes));
}

std::string Piece::title() const {
  const std::vector<graph::SourceNode>& nodes = model.graph.nodes;
  if (nodes.size() == 1) return fmt::format("the node '{}'", printable(nodes.front().name));
  return fmt::format("{} nodes from '{}' to '{}'", nodes.size(), printable(nodes.front().name),
                     printable(nodes.back().name));
}

Piece piece_of(const Piece& whole, const NodeList& nodes) {
  const graph::SourceGraph& from = whole.model.graph;
  std::unordered_map<std::string, const graph::Value*> initializers;
  for (const graph::Value& value : from.initializers) initializers[value.name] = &value;
  std::unordered_set<std::string> read_outside(from.outputs.begin(), from.outputs.end());
  for (size_t i = 0; i < from.nodes.size(); ++i) {
    if (!std::ranges::binary_search(nodes, i))
      read_outside.insert(from.nodes[i].inputs.begin(), from.nodes[i].inputs.end());
  }

  Piece piece{.model = {.opset = whole.model.opset}, .copies = whole.copies};
  graph::SourceGraph& to = piece.model.graph;
  const auto is_new = [&](const std::string& name) {
    return !name.empty() && to.declared.try_emplace(name, from.declared.at(name)).second;
  };
  for (const size_t position : nodes) {
    const graph::SourceNode& node = to.nodes.emplace_back(from.nodes[position]);
    for (const std::string& name : node.inputs) {
      if (!is_new(name)) continue;
      if (initializers.contains(name)) {
        to.initializers.push_back(*initializers[name]);
        piece.constants[name] = whole.constants.at(name);
      } else {
        to.inputs.push_back(to.declared[name]);
      }
    }
    for (const std::string& name : node.outputs) {
      if (is_new(name) && read_outside.contains(name)) to.outputs.push_back(name);
    }
  }
  return piece;
}

}  // namespace autotune::parts
