#include "model/operands.h"

#include "model/rule.h"

namespace autotune::model {
namespace {

using Kind = graph::Operand::Kind;

FieldPtr filled(const Shape& shape, double value) {
  return std::make_shared<Field>(Field{shape, [value](const Indices&) { return Expr(value); }, "folded"});
}

FieldPtr broadcast(const FieldPtr& field, const Shape& shape) {
  return derive({field}, shape, [field](const Indices& indices) { return broadcast_at(*field, indices); });
}

// Of a field that has one element, or one for each channel.
Expr at_channel(const FieldPtr& field, const Expr& channel) {
  return reshaped(field, {field->elements()})->at({field->elements() > 1 ? channel : 0});
}

// What a folded node does at one channel, to a bias or else to a factor.
using Fold = std::function<Expr(const Expr& value, const Expr& channel)>;

Fold fold_of(const graph::Node& node, bool is_bias, const graph::Graph& graph, const FieldOf& field_of) {
  if (node.is("BatchNormalization")) {
    std::vector<FieldPtr> inputs = {nullptr};
    for (size_t i = 1; i < node.inputs.size(); ++i) inputs.push_back(field_of(node.inputs[i]));
    return [line = line_of_batch_norm(node, inputs), is_bias](const Expr& value, const Expr& channel) {
      return value * at_channel(line.factor, channel) + (is_bias ? at_channel(line.term, channel) : 0.0);
    };
  }
  const bool x_is_first = !graph[node.input(0)].constant;
  return [&node, is_bias, x_is_first, other = field_of(node.input(x_is_first ? 1 : 0))](const Expr& value,
                                                                                        const Expr& channel) {
    const Expr constant = at_channel(other, channel);
    if (node.is("Mul")) return value * constant;
    if (node.is("Div")) return value / constant;
    const Expr term = is_bias ? constant : 0.0;
    return node.is("Add") ? value + term : x_is_first ? value - term : term - value;
  };
}

// The output channel that an element of the tensor belongs to.
std::function<Expr(const Indices&)> channel_in(const Task& task, const Tensor& tensor) {
  const std::string& op = task.definition.at("op").as_string();
  if (tensor.shape.size() == 1 || op == "conv") return [](const Indices& i) { return i[0]; };
  if (op == "matmul")
    return [at = task.definition.at("transpose_b").as_bool() ? 1 : 2](const Indices& i) { return i[at]; };
  const int64_t inputs_in_group = tensor.shape[0] / task.definition.at("groups").as_int();
  return [inputs_in_group, outputs = tensor.shape[1]](const Indices& i) {
    return i[0] / inputs_in_group * outputs + i[1];
  };
}

// A scale or bias may be smaller than the last dimensions that it is applied to.
FieldPtr sized_for(const Tensor& tensor, const FieldPtr& field, Shape whole) {
  if (field->elements() == tensor.elements()) return field;
  if (field->elements() == 1) return broadcast(reshaped(field, {}), tensor.shape);
  while (!whole.empty() && Tensor{.shape = whole}.elements() > tensor.elements()) whole.erase(whole.begin());
  return broadcast(field, whole);
}

}  // namespace

std::vector<Builder::Argument> arguments_of(const graph::Group& group, const graph::Graph& graph,
                                            const FieldOf& field_of) {
  std::vector<Builder::Argument> arguments;
  for (const Tensor& tensor : group.task.compute.tensors) {
    if (!tensor.is_argument()) continue;
    const graph::Operand& operand = group.operands.at(arguments.size());
    const bool is_bias = operand.kind == Kind::kBias;
    FieldPtr field =
        operand.value == graph::kAbsent
            ? filled(tensor.shape, is_bias ? 0 : 1)
            : sized_for(tensor, field_of(operand.value), graph[group.anchor->output(0)].shape.value());
    if (operand.factor != 1) {
      field = derive({field}, field->shape,
                     [field, factor = operand.factor](const Indices& i) { return field->at(i) * factor; });
    }
    for (const graph::Node* node : operand.folded) {
      field = derive({field}, tensor.shape,
                     [before = reshaped(field, tensor.shape), fold = fold_of(*node, is_bias, graph, field_of),
                      channel = channel_in(group.task, tensor)](const Indices& i) {
                       return fold(before->at(i), channel(i));
                     });
    }
    const bool is_image = arguments.empty() || operand.kind == Kind::kLikeOutput;
    arguments.push_back(
        {field, order_in(is_image ? group.layout : Layout::kChannelsFirst, field->shape.size())});
  }
  return arguments;
}

}  // namespace autotune::model
