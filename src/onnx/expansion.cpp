#include "onnx/expansion.h"

#include "onnx/graph_builder.h"

namespace autotune::graph {

Expansion::Expansion(GraphBuilder& builder, const Operation& node, bool is_fenced)
    : node(node), builder_(builder), is_fenced_(is_fenced), results_(node.outputs.size(), kAbsent) {}

// A constant needs no fence, as no task makes it, and a part may need its data.
ValueId Expansion::input(size_t position) {
  require(has(position), "input {} is missing", position);
  const ValueId id = node.inputs[position];
  require((*this)[id].shape.has_value(), "the shape of '{}' is unknown", (*this)[id].name);
  if ((*this)[id].constant || !is_fenced_) return id;
  if (!fenced_.contains(id)) fenced_[id] = apply("Identity", {id});
  return fenced_[id];
}

const Graph& Expansion::graph() const { return builder_.graph(); }

const Value& Expansion::operator[](ValueId id) const { return builder_[id]; }

ValueId Expansion::apply(std::string_view op, Ids inputs, Attributes attributes) {
  return apply_many(op, std::move(inputs), 1, std::move(attributes))[0];
}

Expansion::Ids Expansion::apply_many(std::string_view op, Ids inputs, size_t outputs, Attributes attributes) {
  Ids made;
  while (made.size() < outputs)
    made.push_back(builder_.add_value({.name = fmt::format("{}/{}", node.name, op)}));
  add(op, std::move(inputs), made, std::move(attributes));
  return made;
}

void Expansion::add(std::string_view op, Ids inputs, Ids outputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
  Operation part = operation_named(op);
  part.name = node.name;
  part.attributes = std::move(attributes);
  part.inputs = std::move(inputs);
  part.outputs = std::move(outputs);
  part.repeat = node.repeat * repeat;
  part.part_of = node.written_op();
  const auto failure = builder_.add(std::move(part));
  if (failure) throw InputError(failure->reason);
}

ValueId Expansion::constant(Literal data) {
  return builder_.add_value(constant_value(std::move(data), node.name));
}

ValueId Expansion::dims(const Dims& values) {
  return builder_.add_extents(values, {std::ssize(values)}, node);
}

ValueId Expansion::dim(const Dim& value) { return builder_.add_extents({value}, {}, node); }

ValueId Expansion::calculated(const Shape& shape, ElementType type, std::function<Reals()> elements) {
  element_count(shape);
  const auto data = [shape, type, elements = std::move(elements)] {
    return std::make_shared<const Literal>(Literal::of_reals(elements(), shape, type));
  };
  return builder_.add_value(
      {.name = node.name, .type = type, .shape = shape, .constant = true, .data = data, .is_fill = true});
}

ValueId Expansion::reshape(ValueId x, const Shape& shape) {
  return this->shape(x) == shape ? x : apply("Reshape", {x, dims(shape)}, {{"allowzero", int64_t{1}}});
}

ValueId Expansion::transpose(ValueId x, const Ints& perm) {
  return std::ranges::is_sorted(perm) ? x : apply("Transpose", {x}, {{"perm", perm}});
}

ValueId Expansion::slice(ValueId x, int64_t axis, const Dim& begin, const Dim& end) {
  const Shape whole = shape(x);
  if (begin == 0 && end == whole[positive_axis(axis, std::ssize(whole))]) return x;
  return apply("Slice", {x, dims({begin}), dims({end}), ints({axis})});
}

ValueId Expansion::cast(ValueId x, ElementType type) {
  return this->type(x) == type ? x : apply("Cast", {x}, {{"to", type.number()}});
}

ValueId Expansion::within(ValueId x, const Dim& least, const Dim& most, const std::string& what) {
  return apply("autotune.Within", {x},
               {{"least", dim_attribute(least)}, {"most", dim_attribute(most)}, {"what", what}});
}

void Expansion::yield(ValueId result, size_t position) {
  if (!wants(position)) return;
  const ValueId output = node.outputs[position];
  if (const Shape made = shape(result), wanted = shape(output); made != wanted) {
    require_same_shape(made, wanted,
                       fmt::format("its inputs make output {} of the shape {} instead of {}", position,
                                   list_text(made), list_text(wanted)));
    result = apply("autotune.Respell", {result}, {{"shape", dims_attribute(wanted)}});
  }
  results_[position] = cast(result, type(output));
}

// Only now, as a refusal must leave the outputs to the node itself.
void Expansion::finish() {
  for (size_t i = 0; i < results_.size(); ++i)
    require(!wants(i) || results_[i] != kAbsent, "its output {} is not covered", i);
  repeat = 1;
  if (std::vector<Operation>& nodes = builder_.graph().nodes;
      !is_fenced_ && !nodes.empty() && nodes.back().outputs == results_) {
    nodes.back().outputs = node.outputs;
    return;
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    if (wants(i)) add("Identity", {results_[i]}, {node.outputs[i]}, {});
  }
}

OperatorRows expansion_operators() {
  const auto define_within = [](const Definition& op) {
    op.yield(op.checked(op.input(0), {op.node.dim("least"), op.node.dim("most")}, op.node.text("what")));
  };
  return {{"autotune.Within", "least most what", same_shape, define_within}};
}

}  // namespace autotune::graph
