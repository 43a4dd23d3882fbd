#include "onnx/upgrade.h"

#include <algorithm>
#include <limits>

#include "support/text.h"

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

std::string_view family_of(const Operation& node) {
  return node.op.starts_with("Reduce") ? std::string_view("Reduce") : node.op;
}

// Whether earlier opsets had the attribute, and the upgrade takes care of it.
bool is_retired(const Operation& node, std::string_view name, int64_t opset) {
  for (const MovedAttribute& moved : kMovedAttributes) {
    if (moved.op == family_of(node) && moved.attribute == name) return true;
  }
  if (opset < 7 && is_among(name, {"broadcast", "is_test", "consumed_inputs", "output_sequence"}))
    return true;
  if (opset < 7 && name == "axis" && node.has("broadcast")) return true;
  return (node.op == "Dropout" && name == "ratio") ||
         (node.op == "BatchNormalization" && name == "spatial") ||
         (node.op == "Scan" && name == "directions");
}

// A single float is an element of the node's first input, and takes its type.
Literal tensor_of(const Operation& node, std::string_view name, ElementType element_type) {
  const Attribute& attribute = node.attributes.find(name)->second;
  if (const auto* real = std::get_if<double>(&attribute)) {
    return Literal::of_reals({*real}, {}, element_type.is_readable() ? element_type : DType::kFloat32);
  }
  if (const auto* reals = std::get_if<Reals>(&attribute))
    return Literal::of_reals(*reals, {std::ssize(*reals)});
  const Ints ints = std::holds_alternative<int64_t>(attribute) ? Ints{node.integer(name)} : node.ints(name);
  return Literal::of_ints(ints, {std::ssize(ints)});
}

void move_attributes_to_inputs(GraphBuilder& builder, Operation& node) {
  for (const auto& [op, attribute, input] : kMovedAttributes) {
    if (op != family_of(node) || !node.has(attribute)) continue;
    node.inputs.resize(std::max(node.inputs.size(), input + 1), kAbsent);
    node.inputs[input] = builder.add_constant(tensor_of(node, attribute, builder[node.inputs[0]].type));
    node.attributes.erase(std::string(attribute));
  }
}

void keep_old_defaults(Operation& node, int64_t opset) {
  if (node.op == "Clip" && opset >= 6 && opset < 11) {
    node.attributes.try_emplace("min", double{std::numeric_limits<float>::lowest()});
    node.attributes.try_emplace("max", double{std::numeric_limits<float>::max()});
  }
  if (node.op == "Selu" && opset < 6) {
    node.attributes.try_emplace("alpha", double{1.6732F});
    node.attributes.try_emplace("gamma", double{1.0507F});
  }
  if (node.op == "OneHot" && opset < 11)
    node.attributes["wraps"] = int64_t{0};  // a negative index picks nothing
  // Earlier texts leave the precision open, and ONNX Runtime divides in float32.
  if (node.op == "QuantizeLinear" && opset < 23)
    node.attributes.try_emplace("precision", ElementType(DType::kFloat32).number());
  if (node.op == "DFT" && opset < 20) node.attributes.try_emplace("axis", int64_t{1});
  if (node.op == "HammingWindow" && opset < 29) {
    node.attributes.try_emplace("alpha", 25.0 / 46);
    node.attributes.try_emplace("beta", 21.0 / 46);
  }
  if (node.op == "RoiAlign" && opset < 16)
    node.attributes["coordinate_transformation_mode"] = "output_half_pixel";
  if (node.op == "GridSample" && node.text("mode", "").starts_with("bi"))
    node.attributes["mode"] = node.text("mode").substr(2);
}

void upgrade_resize(Operation& node) {
  node.attributes["nearest_mode"] = "ceil_if_shrinking";
  node.op = "Resize";
  node.inputs.insert(node.inputs.begin() + 1, kAbsent);
  node.attributes["coordinate_transformation_mode"] = "asymmetric";
  if (node.text("mode", "") == "bilinear") node.attributes["mode"] = "linear";
}

std::optional<Shape> shape_of(GraphBuilder& builder, ValueId id) {
  return id == kAbsent ? std::nullopt : builder[id].shape;
}

ValueId reshaped(GraphBuilder& builder, const Operation& owner, ValueId value, const Shape& shape) {
  return builder.add_helper({.op = "Reshape",
                             .name = owner.name,
                             .attributes = {{"allowzero", int64_t{1}}},
                             .inputs = {value, builder.add_dims(shape, owner)}});
}

// Before opset 7, the second operand's axes lined up with the first's from `axis` on.
void align_second_operand(GraphBuilder& builder, Operation& node, int64_t axis) {
  const std::optional<Shape> a = shape_of(builder, node.input(0));
  const std::optional<Shape> b = shape_of(builder, node.input(1));
  if (!a || !b || b->empty() || a->size() <= b->size()) return;
  const int64_t trailing = std::ssize(*a) - std::ssize(*b) - positive_axis(axis, std::ssize(*a));
  if (trailing > 0) node.inputs[1] = reshaped(builder, node, node.inputs[1], *b + Shape(trailing, 1));
}

void upgrade_broadcast(GraphBuilder& builder, Operation& node) {
  if (node.op == "PRelu") align_second_operand(builder, node, 1);
  if (node.has("broadcast") && node.has("axis")) {
    align_second_operand(builder, node, node.integer("axis"));
    node.attributes.erase("axis");
  }
  for (const char* attribute : {"broadcast", "is_test", "consumed_inputs"}) node.attributes.erase(attribute);
}

// Before opset 21, scale and bias had an element for each group.
void spread_over_channels(GraphBuilder& builder, Operation& node) {
  const std::optional<Shape> x = shape_of(builder, node.input(0));
  const int64_t groups = node.integer("num_groups");
  if (!x || x->size() < 2 || groups < 1) return;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (shape_of(builder, node.inputs[i]) != Shape{groups}) continue;
    const Shape by_group{groups, (*x)[1] / groups};
    const ValueId column = reshaped(builder, node, node.inputs[i], {groups, 1});
    const ValueId spread = builder.add_helper(
        {.op = "Expand", .name = node.name, .inputs = {column, builder.add_dims(by_group, node)}});
    node.inputs[i] = reshaped(builder, node, spread, {-1});
  }
}

// Before opset 13, these worked on all the axes from `axis` on, as one.
std::optional<GraphBuilder::Failure> add_flattening(GraphBuilder& builder, Operation node) {
  const std::optional<Shape> shape = shape_of(builder, node.inputs[0]);
  if (!shape) return builder.add(std::move(node));
  const int64_t axis = positive_axis(node.integer("axis", 1), std::ssize(*shape));
  node.attributes["axis"] = axis;
  if (count_of(part_of(*shape, axis + 1)) == 1) return builder.add(std::move(node));
  Operation restore{
      .op = "Reshape", .name = node.name, .attributes = {{"allowzero", int64_t{1}}}, .outputs = node.outputs};
  node.inputs[0] = reshaped(builder, node, node.inputs[0],
                            part_of(*shape, 0, axis) + Shape{count_of(part_of(*shape, axis))});
  restore.inputs = {builder.add_helper(std::move(node)), builder.add_dims(*shape, restore)};
  return builder.add(std::move(restore));
}

}  // namespace

void check_attribute_in_opset(const Operation& node, const std::string& name, const Attribute& value,
                              int64_t opset) {
  const OperatorRow* row = row_for(node);
  if (row != nullptr && !is_retired(node, name, opset)) check_attribute(*row, name, value);
}

std::optional<GraphBuilder::Failure> add_upgraded(GraphBuilder& builder, Operation node, int64_t opset) {
  if (node.domain == "com.microsoft" && is_among(node.op, {"QuantizeLinear", "DequantizeLinear"})) {
    node.domain.clear();
    opset = 21;
  }
  if (!node.domain.empty() || node.input(0) == kAbsent) return builder.add(std::move(node));
  keep_old_defaults(node, opset);
  move_attributes_to_inputs(builder, node);
  if (node.op == "Scatter") node.op = "ScatterElements";
  // ONNX Runtime's optimiser writes this one into ONNX's own domain.
  if (node.op == "SimplifiedLayerNormalization") node.op = "RMSNormalization";
  if (node.op == "Upsample" || (node.op == "Resize" && opset < 11)) upgrade_resize(node);
  if (node.op == "GroupNormalization" && opset < 21) spread_over_channels(builder, node);
  if (opset < 7) upgrade_broadcast(builder, node);
  const bool flattens =
      opset < 13 && (node.op == "Softmax" || node.op == "LogSoftmax" || node.op == "Hardmax");
  return flattens ? add_flattening(builder, std::move(node)) : builder.add(std::move(node));
}

}  // namespace autotune::graph
