#include "onnx/flattener.h"

#include <algorithm>

#include "onnx/upgrade.h"
#include "support/interrupt.h"

namespace autotune::graph {
namespace {

constexpr int kDeepestNesting = 100;
constexpr int64_t kMostSteps = 1'000'000;

Value constant_of(const SourceAttributes& attributes, const Operation& node) {
  for (const auto& [name, attribute] : attributes) {
    if (const auto* tensor = std::get_if<Value>(&attribute.value)) return *tensor;
  }
  if (node.has("value_int")) return constant_value(Literal::of_ints({node.integer("value_int")}, {}));
  if (node.has("value_float")) return constant_value(Literal::of_reals({node.real("value_float")}, {}));
  if (node.has("value_ints")) {
    const Ints values = node.ints("value_ints");
    return constant_value(Literal::of_ints(values, {std::ssize(values)}));
  }
  if (node.has("value_floats")) {
    const Reals values = node.reals("value_floats");
    return constant_value(Literal::of_reals(values, {std::ssize(values)}));
  }
  require(node.has("value_string") || node.has("value_strings"), "it has no value");
  return {.type = ElementType::string(), .constant = true};
}

void trim_absent(std::vector<ValueId>& ids) {
  while (!ids.empty() && ids.back() == kAbsent) ids.pop_back();
}

}  // namespace

const SourceGraph& Flattener::ResolvedNode::subgraph(const std::string& attribute) const {
  const auto found = attributes.find(attribute);
  const auto* graph = found == attributes.end()
                          ? nullptr
                          : std::get_if<std::shared_ptr<const SourceGraph>>(&found->second.value);
  require(graph != nullptr, "it has no graph '{}'", attribute);
  return **graph;
}

Graph Flattener::flatten(const BoundInputs& inputs) {
  dims_ = inputs.dims;
  Graph& graph = out_.graph();
  graph.name = model_.name;
  graph.notes = inputs.notes;
  graph.sizes = inputs.sizes;
  Scope scope{model_.graph, nullptr, model_.opset, "", nullptr};
  for (const Value& input : inputs.values) {
    scope.names[input.name] = out_.add_value(input);
    if (!input.constant) graph.inputs.push_back(scope.names[input.name]);
  }
  for (const auto& [holds, message] : inputs.rules)
    graph.rules.push_back({holds, fmt::format("{} ({})", message, origins_text(graph, holds))});
  graph.outputs = add_graph(std::move(scope));
  graph.output_names = model_.graph.outputs;
  require(std::ranges::count(graph.outputs, kAbsent) == 0, "an output of the graph has no value");
  return out_.finish();
}

Flattener::Ids Flattener::add_graph(Scope scope) {
  require(++depth_ <= kDeepestNesting, "its graphs and functions nest more than {} deep", kDeepestNesting);
  for (const Value& initializer : scope.graph.initializers)
    scope.names.emplace(initializer.name, out_.add_value(initializer));
  for (const SourceNode& node : scope.graph.nodes) {
    const Ids outputs = add_node(node, scope);
    for (size_t i = 0; i < std::min(outputs.size(), node.outputs.size()); ++i) {
      if (node.outputs[i].empty()) continue;
      scope.names[node.outputs[i]] = outputs[i];
      if (outputs[i] != kAbsent) learn_dims(scope, node.outputs[i], outputs[i]);
    }
  }
  Ids outputs;
  for (const std::string& name : scope.graph.outputs) outputs.push_back(find(scope, name));
  --depth_;
  return outputs;
}

Flattener::Ids Flattener::add_subgraph(const ResolvedNode& resolved, const SourceGraph& graph,
                                       const Ids& inputs) {
  require(inputs.size() <= graph.inputs.size(), "its body has {} inputs instead of {}", graph.inputs.size(),
          inputs.size());
  Scope scope{graph, &resolved.scope, resolved.scope.opset, resolved.scope.prefix, resolved.scope.arguments};
  for (size_t i = 0; i < inputs.size(); ++i) scope.names[graph.inputs[i].name] = inputs[i];
  Ids outputs = add_graph(std::move(scope));
  require(std::ranges::count(outputs, kAbsent) == 0, "an output of its subgraph has no value");
  return outputs;
}

ValueId Flattener::find(const Scope& scope, const std::string& name) {
  if (name.empty()) return kAbsent;
  for (const Scope* around = &scope; around != nullptr; around = around->outer) {
    if (const auto found = around->names.find(name); found != around->names.end()) return found->second;
  }
  throw InputError(fmt::format("nothing defines the value '{}'", name),
                   "the model is damaged; export it again");
}

Flattener::ResolvedNode Flattener::resolve(const SourceNode& source, const Scope& scope) {
  ResolvedNode resolved{
      source, scope, {}, {.op = source.op, .domain = source.domain, .name = scope.prefix + source.name}};
  for (const auto& [name, attribute] : source.attributes) {
    const auto* reference = std::get_if<SourceAttribute::Reference>(&attribute.value);
    if (reference != nullptr && (scope.arguments == nullptr || !scope.arguments->contains(reference->name)))
      continue;
    const SourceAttribute& given = reference != nullptr ? scope.arguments->at(reference->name) : attribute;
    resolved.attributes.emplace(name, given);
    if (const auto* plain = std::get_if<Attribute>(&given.value))
      resolved.node.attributes.emplace(name, *plain);
  }
  for (const std::string& input : source.inputs) resolved.node.inputs.push_back(find(scope, input));
  trim_absent(resolved.node.inputs);
  return resolved;
}

Flattener::Ids Flattener::add_node(const SourceNode& source, const Scope& scope) {
  throw_if_interrupted();
  try {
    require(++steps_ <= kMostSteps, "the model's functions expand to more than {} nodes", kMostSteps);
    return add_resolved(resolve(source, scope));
  } catch (const NodeError&) {
    throw;
  } catch (const InputError& error) {
    std::string hint = error.hint();
    if (dynamic_cast<const NeedsFixedSize*>(&error) != nullptr) hint = kFixTheSize;
    throw NodeError(scope.prefix + source.name,
                    fmt::format("node '{}{}' ({}): {}", scope.prefix, source.name, source.op, error.what()),
                    hint.empty() ? "check that the model is valid and supports these input shapes" : hint);
  }
}

Flattener::Ids Flattener::add_resolved(ResolvedNode resolved) {
  constexpr int64_t kFirstScanWithoutBatch = 9;
  const auto function = model_.functions.find(
      qualified_op(resolved.source.domain, resolved.source.op, resolved.source.overload));
  if (function != model_.functions.end()) return add_call(resolved, function->second);
  for (const auto& [name, attribute] : resolved.attributes) {
    const auto* plain = std::get_if<Attribute>(&attribute.value);
    check_attribute_in_opset(resolved.node, name, plain != nullptr ? *plain : Reals(), resolved.scope.opset);
  }
  if (resolved.node.is("If")) return add_if(std::move(resolved));
  if (resolved.node.is("Loop")) return add_loop(std::move(resolved));
  if (resolved.node.is("Scan") && resolved.scope.opset >= kFirstScanWithoutBatch)
    return add_scan(std::move(resolved));
  if (resolved.node.domain.empty()) {
    if (std::optional<Ids> outputs = add_trivial(resolved)) return std::move(*outputs);
    if (std::optional<Ids> outputs = add_sequence_node(resolved)) return std::move(*outputs);
  }
  return add_operator(std::move(resolved));
}

// The outputs of a node that computes nothing. Otherwise the node may have become a more common one.
std::optional<Flattener::Ids> Flattener::add_trivial(ResolvedNode& resolved) {
  Operation& node = resolved.node;
  if (node.op == "Constant") {
    Value value = constant_of(resolved.attributes, node);
    value.name = resolved.scope.prefix + resolved.source.outputs[0];
    return Ids{out_.add_value(std::move(value))};
  }
  const ValueId input = node.input(0);
  if (node.op == "Identity") return Ids{input};
  if (input == kAbsent) return std::nullopt;
  if (node.op == "Dropout" && scalar(node.input(2)).value_or(node.input(2) != kAbsent) == 0) {
    if (resolved.source.outputs.size() == 1) return Ids{input};
    const ValueId shape = out_.add_helper({.op = "Shape", .name = node.name, .inputs = {input}});
    const ValueId kept = out_.add_constant(Literal::of_ints({1}, {}, DType::kBool));
    return Ids{input, out_.add_helper({.op = "Expand", .name = node.name, .inputs = {kept, shape}})};
  }
  if (node.op == "ConstantOfShape") {
    Value element = resolved.attributes.contains("value") ? constant_of(resolved.attributes, node)
                                                          : constant_value(Literal::of_reals({0}, {}));
    require(element.shape && element_count(*element.shape) == 1, "its value is not a single element");
    const ValueId fill =
        out_.add_helper({.op = "Squeeze", .name = node.name, .inputs = {out_.add_value(std::move(element))}});
    node = {.op = "Expand", .name = node.name, .inputs = {fill, input}};
  }
  if (node.op == "CastLike" && node.input(1) != kAbsent) {
    node.attributes["to"] = out_[node.inputs[1]].type.number();
    node = {.op = "Cast", .name = node.name, .attributes = node.attributes, .inputs = {input}};
  }
  const bool same_type = node.op == "Cast" && node.integer("to") == out_[input].type.number();
  return same_type ? std::optional(Ids{input}) : std::nullopt;
}

Flattener::Ids Flattener::add_operator(ResolvedNode resolved) {
  if (const OperatorRow* row = row_for(resolved.node); row == nullptr || !row->infer) {
    // What its subgraphs read must stay alive.
    const std::vector<std::string> names = names_read_by(resolved.source);
    const auto direct =
        std::ranges::count_if(resolved.source.inputs, [](const std::string& name) { return !name.empty(); });
    for (size_t i = direct; i < names.size(); ++i)
      resolved.node.inputs.push_back(find(resolved.scope, names[i]));
  }
  if (model_.reads_as_onnx_runtime && is_among(resolved.node.op, {"Resize", "Upsample", "ReduceMean"}))
    resolved.node.attributes[kAsOnnxRuntime] = int64_t{1};
  resolved.node.outputs = new_outputs(resolved);
  // For `infer` to see, until it gives them their own.
  for (size_t i = 0; i < resolved.node.outputs.size(); ++i) {
    if (resolved.node.outputs[i] != kAbsent)
      out_[resolved.node.outputs[i]].shape = closed_shape(resolved.scope, resolved.source.outputs[i]);
  }
  if (auto failure = add_upgraded(out_, resolved.node, resolved.scope.opset))
    explain(resolved, resolved.node.outputs, std::move(*failure));
  return resolved.node.outputs;
}

Flattener::Ids Flattener::add_call(const ResolvedNode& resolved, const SourceFunction& function) {
  if (std::ranges::count(calls_, &function) > 0) {
    throw InputError(fmt::format("the function '{}' is recursive: it calls itself", resolved.source.op),
                     "ONNX allows no cycle among functions; export the model again");
  }
  require(resolved.node.inputs.size() <= function.body.inputs.size(), "it has more inputs than its function");
  SourceAttributes arguments = resolved.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  Scope scope{function.body, nullptr, function.opset.value_or(model_.opset), resolved.node.name + "/",
              &arguments};
  for (size_t i = 0; i < function.body.inputs.size(); ++i)
    scope.names[function.body.inputs[i].name] = resolved.node.input(i);
  calls_.push_back(&function);
  Ids outputs = add_graph(std::move(scope));
  calls_.pop_back();
  return outputs;
}

Flattener::Ids Flattener::new_outputs(const ResolvedNode& resolved) {
  Ids outputs;
  for (const std::string& name : resolved.source.outputs) {
    outputs.push_back(name.empty() ? kAbsent : out_.add_value({.name = resolved.scope.prefix + name}));
  }
  trim_absent(outputs);
  return outputs;
}

// For a node whose outputs we could not work out: takes what the file says of them, and notes why.
void Flattener::explain(const ResolvedNode& resolved, const Ids& outputs, GraphBuilder::Failure failure) {
  std::string lack;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == kAbsent || out_[outputs[i]].shape) continue;
    std::string why = use_stored_shape(resolved.scope, resolved.source.outputs[i], outputs[i]);
    if (lack.empty()) lack = std::move(why);
  }
  if (failure.reason.empty()) return;
  failure.reason += lack.empty() ? "; the file gives the shape of its output" : "; " + lack;
  out_.skip({.op = resolved.source.op,
             .domain = resolved.source.domain,
             .name = resolved.node.name,
             .outputs = outputs},
            std::move(failure));
}

// The shape that the file gives to a value, unless some extent of it is open.
std::optional<Shape> Flattener::closed_shape(const Scope& scope, const std::string& name) const {
  const auto stored = scope.graph.declared.find(name);
  if (stored == scope.graph.declared.end() || !stored->second.dims) return std::nullopt;
  Shape shape;
  for (const DeclaredDim& dim : *stored->second.dims) {
    if (!dim.extent && !dims_.contains(dim.name)) return std::nullopt;
    shape.push_back(dim.extent ? Dim(*dim.extent) : dims_.at(dim.name));
  }
  return shape;
}

// Returns why it could not, or nothing.
std::string Flattener::use_stored_shape(const Scope& scope, const std::string& name, ValueId id) {
  const auto found = scope.graph.declared.find(name);
  const Declared stored = found == scope.graph.declared.end() ? Declared{} : found->second;
  if (stored.type != ElementType()) out_[id].type = stored.type;
  if (!stored.dims) return "the file gives no shape for its output";
  Shape shape;
  for (const DeclaredDim& dim : *stored.dims) {
    if (dim.extent || dims_.contains(dim.name)) {
      shape.push_back(dim.extent ? Dim(*dim.extent) : dims_[dim.name]);
    } else if (dim.name.empty()) {
      return "the file leaves the shape of its output open";
    } else if (shape.empty() || out_.sizes().has_flag(dim.name)) {  // only a first axis is safely guessed
      shape.push_back(
          out_.sizes().take(dim.name, {}, fmt::format("axis {} of '{}'", shape.size(), out_[id].name)));
      out_.mark_assumed(id);
    } else {
      return fmt::format("the shape that the file gives needs --dim {}=N", dim.name);
    }
  }
  count_of(shape);
  out_[id].shape = std::move(shape);
  return "";
}

// A name that the file gives to an extent which we know may come back after an unknown operator.
void Flattener::learn_dims(const Scope& scope, const std::string& name, ValueId id) {
  const auto stored = scope.graph.declared.find(name);
  const std::optional<Shape>& shape = out_[id].shape;
  if (stored == scope.graph.declared.end() || !shape || !stored->second.dims) return;
  const std::vector<DeclaredDim>& dims = *stored->second.dims;
  for (size_t axis = 0; axis < dims.size() && dims.size() == shape->size(); ++axis) {
    if (!dims[axis].name.empty()) dims_.emplace(dims[axis].name, (*shape)[axis]);
  }
}

}  // namespace autotune::graph
