#include "onnx/upgrade.h"

#include <algorithm>

namespace autotune::graph {
namespace {

struct MovedAttribute {
  std::string_view op;  // "Reduce" stands for the whole family
  std::string_view attribute;
  size_t input;
};

// No later opset has an attribute of the same name, so its presence is all that needs checking.
constexpr MovedAttribute kMovedAttributes[] = {
    {"Clip", "min", 1},      {"Clip", "max", 2},       {"Pad", "pads", 1},        {"Pad", "value", 2},
    {"Slice", "starts", 1},  {"Slice", "ends", 2},     {"Slice", "axes", 3},      {"Split", "split", 1},
    {"Squeeze", "axes", 1},  {"Unsqueeze", "axes", 1}, {"Reduce", "axes", 1},     {"TopK", "k", 1},
    {"Reshape", "shape", 1}, {"DFT", "axis", 2},       {"Upsample", "scales", 1},
};

// A single float is an element of the node's first input, and takes its type.
Tensor tensor_of(const Node& node, std::string_view name, ElementType element_type) {
  const Attribute& attribute = node.attributes.find(name)->second;
  if (const auto* real = std::get_if<double>(&attribute)) {
    return Tensor::of_reals({*real}, {}, size_of(element_type) > 0 ? element_type : ElementType::kFloat32);
  }
  if (const auto* reals = std::get_if<Reals>(&attribute))
    return Tensor::of_reals(*reals, {std::ssize(*reals)});
  const Ints ints = std::holds_alternative<int64_t>(attribute) ? Ints{node.integer(name)} : node.ints(name);
  return Tensor::of_ints(ints, {std::ssize(ints)});
}

void move_attributes_to_inputs(Assembler& assembler, Node& node) {
  const std::string family = node.op.starts_with("Reduce") ? "Reduce" : node.op;
  for (const auto& [op, attribute, input] : kMovedAttributes) {
    if (op != family || !node.has(attribute)) continue;
    node.inputs.resize(std::max(node.inputs.size(), input + 1), kAbsent);
    node.inputs[input] = assembler.add_constant(tensor_of(node, attribute, assembler[node.inputs[0]].type));
    node.attributes.erase(std::string(attribute));
  }
}

void keep_old_defaults(Node& node, int64_t opset) {
  if (node.op == "DFT" && opset < 20) node.attributes.try_emplace("axis", int64_t{1});
  if (node.op == "RoiAlign" && opset < 16)
    node.attributes["coordinate_transformation_mode"] = "output_half_pixel";
  if (node.op == "GridSample" && node.text("mode", "").starts_with("bi"))
    node.attributes["mode"] = node.text("mode").substr(2);
}

void upgrade_resize(Node& node) {
  node.op = "Resize";
  node.inputs.insert(node.inputs.begin() + 1, kAbsent);
  node.attributes["coordinate_transformation_mode"] = "asymmetric";
  node.attributes["nearest_mode"] = "floor";
  if (node.text("mode", "") == "bilinear") node.attributes["mode"] = "linear";
}

std::optional<Shape> shape_of(Assembler& assembler, ValueId id) {
  return id == kAbsent ? std::nullopt : assembler[id].shape;
}

ValueId reshaped(Assembler& assembler, const Node& owner, ValueId value, const Shape& shape) {
  return assembler.add_step({.op = "Reshape",
                             .name = owner.name,
                             .attributes = {{"allowzero", int64_t{1}}},
                             .inputs = {value, assembler.add_ints(shape)}});
}

// Before opset 7, the second operand's axes lined up with the first's from `axis` on.
void align_second_operand(Assembler& assembler, Node& node, int64_t axis) {
  const std::optional<Shape> a = shape_of(assembler, node.input(0));
  const std::optional<Shape> b = shape_of(assembler, node.input(1));
  if (!a || !b || b->empty() || a->size() <= b->size()) return;
  const int64_t trailing = std::ssize(*a) - std::ssize(*b) - positive_axis(axis, std::ssize(*a));
  if (trailing > 0) node.inputs[1] = reshaped(assembler, node, node.inputs[1], *b + Shape(trailing, 1));
}

void upgrade_broadcast(Assembler& assembler, Node& node) {
  if (node.op == "PRelu") align_second_operand(assembler, node, 1);
  if (node.has("broadcast") && node.has("axis")) {
    align_second_operand(assembler, node, node.integer("axis"));
    node.attributes.erase("axis");
  }
  for (const char* attribute : {"broadcast", "is_test", "consumed_inputs"}) node.attributes.erase(attribute);
}

// Before opset 21, scale and bias had an element for each group.
void spread_over_channels(Assembler& assembler, Node& node) {
  const std::optional<Shape> x = shape_of(assembler, node.input(0));
  const int64_t groups = node.integer("num_groups");
  if (!x || x->size() < 2 || groups < 1) return;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (shape_of(assembler, node.inputs[i]) != Shape{groups}) continue;
    const Shape by_group{groups, (*x)[1] / groups};
    const ValueId column = reshaped(assembler, node, node.inputs[i], {groups, 1});
    const ValueId spread = assembler.add_step(
        {.op = "Expand", .name = node.name, .inputs = {column, assembler.add_ints(by_group)}});
    node.inputs[i] = reshaped(assembler, node, spread, {-1});
  }
}

// Before opset 13, these worked on all the axes from `axis` on, as one.
std::optional<Assembler::Failure> add_flattening(Assembler& assembler, Node node) {
  const std::optional<Shape> shape = shape_of(assembler, node.inputs[0]);
  if (!shape) return assembler.add(std::move(node));
  const int64_t axis = positive_axis(node.integer("axis", 1), std::ssize(*shape));
  node.attributes["axis"] = axis;
  if (element_count(part_of(*shape, axis + 1)) == 1) return assembler.add(std::move(node));
  Node restore{
      .op = "Reshape", .name = node.name, .attributes = {{"allowzero", int64_t{1}}}, .outputs = node.outputs};
  node.inputs[0] = reshaped(assembler, node, node.inputs[0],
                            part_of(*shape, 0, axis) + Shape{element_count(part_of(*shape, axis))});
  restore.inputs = {assembler.add_step(std::move(node)), assembler.add_ints(*shape)};
  return assembler.add(std::move(restore));
}

}  // namespace

std::optional<Assembler::Failure> add_upgraded(Assembler& assembler, Node node, int64_t opset) {
  if (!node.domain.empty() || node.input(0) == kAbsent) return assembler.add(std::move(node));
  keep_old_defaults(node, opset);
  move_attributes_to_inputs(assembler, node);
  if (node.op == "Scatter") node.op = "ScatterElements";
  // ONNX Runtime's optimiser writes this one into ONNX's own domain.
  if (node.op == "SimplifiedLayerNormalization") node.op = "RMSNormalization";
  if (node.op == "Upsample" || (node.op == "Resize" && opset < 11)) upgrade_resize(node);
  if (node.op == "GroupNormalization" && opset < 21) spread_over_channels(assembler, node);
  if (opset < 7) upgrade_broadcast(assembler, node);
  const bool flattens =
      opset < 13 && (node.op == "Softmax" || node.op == "LogSoftmax" || node.op == "Hardmax");
  return flattens ? add_flattening(assembler, std::move(node)) : assembler.add(std::move(node));
}

}  // namespace autotune::graph
