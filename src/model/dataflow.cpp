#include "model/dataflow.h"

#include <algorithm>

#include "support/error.h"

namespace autotune::graph {
namespace {

bool is_part_of(const Operation* node, const Operation& whole) {
  return node != nullptr && node->part_of == whole.op && node->name == whole.name;
}

}  // namespace

bool is_any(const Operation& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::find(ops, node.op) != ops.end();
}

bool is_view(const Operation& node) { return is_any(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}); }

bool run_together(const Operation& a, const Operation& b) {
  return a.repeat == b.repeat && a.branch == b.branch && a.condition == b.condition;
}

Dataflow::Dataflow(const Graph& graph)
    : graph_(graph),
      producers_(graph.values.size()),
      readers_(graph.values.size()),
      outputs_(graph.values.size()),
      images_(graph.values.size()) {
  for (const ValueId output : graph.outputs) outputs_[output] = true;
  // An expanded node's results are images as if it were whole, so its parts change no key of a later task.
  Operation whole;
  for (const Operation& node : graph.nodes) {
    if (node.part_of != whole.op || node.name != whole.name) whole = {.op = node.part_of, .name = node.name};
    const bool is_fence = !node.part_of.empty() && node.is("Identity");
    const bool closes = is_fence && is_part_of(producer(node.input(0)), whole);
    if (is_fence && !closes) whole.inputs.push_back(node.input(0));
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && (readers_[input].empty() || readers_[input].back() != &node))
        readers_[input].push_back(&node);
    }
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      producers_[output] = &node;
      images_[output] = makes_image(closes ? whole : node, output);
    }
  }
}

const Shape& Dataflow::shape(ValueId id) const {
  if (id == kAbsent) throw InputError("an input or output is missing");
  if (!graph_[id].shape) throw InputError("a shape is unknown");
  return *graph_[id].shape;
}

bool Dataflow::is_private(ValueId id, std::span<const Operation* const> nodes) const {
  return !outputs_[id] && std::ranges::all_of(readers_[id], [&](const Operation* reader) {
    return std::ranges::find(nodes, reader) != nodes.end();
  });
}

const Operation* Dataflow::sole_reader(ValueId id) const {
  if (outputs_[id] || readers_[id].size() != 1) return nullptr;
  const Operation* reader = readers_[id].front();
  return producers_[id] != nullptr && run_together(*producers_[id], *reader) ? reader : nullptr;
}

bool Dataflow::is_constant_along(ValueId id, const Shape& whole, const Ints& axes) const {
  if (id == kAbsent || !graph_[id].constant || !graph_[id].shape) return false;
  const Shape& part = *graph_[id].shape;
  if (part.size() > whole.size()) return false;
  for (size_t i = 0; i < part.size(); ++i) {
    const size_t axis = whole.size() - part.size() + i;
    const bool may_change = std::ranges::count(axes, static_cast<int64_t>(axis)) > 0;
    if (part[i] != 1 && (!may_change || part[i] != whole[axis])) return false;
  }
  return true;
}

bool Dataflow::makes_image(const Operation& node, ValueId output) const {
  const std::optional<Shape>& made = graph_[output].shape;
  if (!made || made->size() < 3) return false;
  if (is_any(node, {"Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool",
                    "GlobalMaxPool", "InstanceNormalization", "GroupNormalization", "LRN"})) {
    return true;
  }
  if (is_view(node) || is_any(node, {"Transpose", "MatMul", "MatMulInteger", "Einsum", "Gather", "GatherND",
                                     "GRU", "LSTM", "RNN", "LayerNormalization", "RMSNormalization"})) {
    return false;
  }
  return std::ranges::any_of(node.inputs, [&](ValueId input) {
    return input != kAbsent && images_[input] && graph_[input].shape->size() == made->size();
  });
}

}  // namespace autotune::graph
