#include "onnx/rewriter.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "onnx/graph_builder.h"
#include "support/interrupt.h"

namespace autotune::graph {

void Rewriter::run(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  Ids replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  for (Operation& node : graph.nodes) {
    throw_if_interrupted();
    for (ValueId& input : node.inputs) {
      if (input != kAbsent) input = replacements[input];
    }
    rewriter.current_ = &node;
    const Ids results = rewriter.is_known(node) ? rule(rewriter, node) : Ids();
    for (size_t i = 0; i < results.size(); ++i) replacements[node.outputs[i]] = results[i];
    if (results.empty()) rewriter.append(std::move(node));
  }
  for (ValueId& output : graph.outputs) output = replacements[output];
  graph.nodes.assign(std::make_move_iterator(rewriter.nodes_.begin()),
                     std::make_move_iterator(rewriter.nodes_.end()));
  remove_dead_nodes(graph);
}

bool Rewriter::is_known(const Operation& node) const {
  const auto has_shape = [&](ValueId id) { return id != kAbsent && graph_[id].shape; };
  return !node.dynamic && node.refusal.empty() && node.input(0) != kAbsent && has_definition(node) &&
         !node.outputs.empty() && std::ranges::all_of(node.outputs, has_shape) &&
         std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kAbsent || has_shape(id); });
}

const Operation* Rewriter::maker(ValueId id) const {
  if (id == kAbsent) return nullptr;
  const Operation* node = makers_[id] != nullptr ? makers_[id] : graph_[id].folded_from.get();
  return node != nullptr && is_known(*node) ? node : nullptr;
}

const Operation* Rewriter::maker(ValueId id, std::string_view op) const {
  const Operation* node = maker(id);
  return node != nullptr && node->qualified_op() == op ? node : nullptr;
}

// Only through nodes that make no more than they read, so the file's size bounds the work.
LiteralPtr Rewriter::elements_within(ValueId id, int nodes) const {
  constexpr int64_t kMostFilled = 1 << 24;
  constexpr double kOperationsPerElement = 4;
  const Value& value = graph_[id];
  if (!value.constant || !value.shape || !value.type.is_readable()) return nullptr;
  const int64_t count = element_count(*value.shape);
  if (value.data) return value.is_fill && count > kMostFilled ? nullptr : value.data();
  const Operation* node = maker(id);
  if (node == nullptr || nodes == 0 || node->outputs.size() != 1 ||
      count > element_count(shape(node->inputs[0])))
    return nullptr;
  Graph alone;
  Operation copy = *node;
  for (ValueId& input : copy.inputs) {
    if (input == kAbsent) continue;
    LiteralPtr data = elements_within(input, &input == copy.inputs.data() ? nodes - 1 : 0);
    if (data == nullptr) return nullptr;
    alone.values.push_back(graph_[input]);
    alone.values.back().data = [data] { return data; };
    input = static_cast<ValueId>(alone.values.size() - 1);
  }
  copy.outputs = {static_cast<ValueId>(alone.values.size())};
  alone.values.push_back(value);
  double operations = kOperationsPerElement * real(count);
  const FoldedOutputs folded = Folder().fold(alone, copy, operations);
  return folded ? folded->front() : nullptr;
}

ValueId Rewriter::add(std::string_view op, Ids inputs, ElementType type, Shape shape, Attributes attributes) {
  Operation node = operation_named(op);
  node.attributes = std::move(attributes);
  node.inputs = std::move(inputs);
  return add_node(std::move(node), type, {std::move(shape)})[0];
}

Rewriter::Ids Rewriter::repeat(const Operation& node, Ids inputs, ElementType type) {
  std::vector<Shape> shapes;
  for (const ValueId output : node.outputs) shapes.push_back(shape(output));
  return add_node(
      {.op = node.op, .domain = node.domain, .attributes = node.attributes, .inputs = std::move(inputs)},
      type, shapes);
}

ValueId Rewriter::reshape(ValueId x, const Shape& shape) {
  return this->shape(x) == shape ? x : add("Reshape", {x}, type(x), shape);
}

ValueId Rewriter::transpose(ValueId x, const Ints& perm) {
  Shape moved;
  for (const int64_t axis : perm) moved.push_back(shape(x)[axis]);
  return add("Transpose", {x}, type(x), moved, {{"perm", perm}});
}

ValueId Rewriter::scalar(double number, ElementType type) {
  return add_value(constant_value(Literal::of_reals({number}, {}, type), current_->name));
}

ValueId Rewriter::add_value(Value value) {
  graph_.values.push_back(std::move(value));
  makers_.push_back(nullptr);
  return static_cast<ValueId>(graph_.values.size() - 1);
}

// To users it is a part of the node that is being rewritten, and it runs whenever that would.
Rewriter::Ids Rewriter::add_node(Operation node, ElementType type, const std::vector<Shape>& shapes) {
  while (node.inputs.back() == kAbsent) node.inputs.pop_back();
  const bool is_constant =
      std::ranges::all_of(shapes, [](const Shape& shape) { return are_fixed(shape); }) &&
      std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kAbsent || graph_[id].constant; });
  node.name = current_->name;
  node.part_of = current_->written_op();
  node.repeat = current_->repeat;
  node.branch = current_->branch;
  if (!is_constant) node.condition = current_->condition;
  for (const Shape& shape : shapes)
    node.outputs.push_back(add_value({node.name + "/" + node.op, type, shape, is_constant}));
  append(std::move(node));
  return nodes_.back().outputs;
}

void Rewriter::append(Operation node) {
  nodes_.push_back(std::move(node));
  for (const ValueId output : nodes_.back().outputs) {
    if (output != kAbsent) makers_[output] = &nodes_.back();
  }
}

}  // namespace autotune::graph
