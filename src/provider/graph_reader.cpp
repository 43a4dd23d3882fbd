#include "provider/graph_reader.h"

#include <fmt/core.h>

#include <set>

#include "onnx/upgrade.h"
#include "parts/node_rules.h"

namespace autotune::provider {
namespace {

graph::Declared declared_of(Ort::ConstValueInfo value) {
  graph::Declared declared{.name = value.GetName(), .is_tensor = false};
  const OrtTypeInfo* found = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &found)).IsOK() || found == nullptr)
    return declared;
  const Ort::ConstTypeInfo type(found);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return declared;
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  declared.is_tensor = true;
  declared.type = graph::ElementType::numbered(tensor.GetElementType());
  if (!tensor.HasShape()) return declared;
  declared.dims.emplace();
  for (const int64_t extent : tensor.GetShape())
    declared.dims->push_back({extent >= 0 ? std::optional(extent) : std::nullopt});
  return declared;
}

template <typename T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  check(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> several(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  check(attribute.GetValueArray(values));
  return values;
}

graph::Value tensor_in(Ort::ConstOpAttr attribute) {
  Ort::Value tensor;
  check(attribute.GetTensorAttributeAsOrtValue(tensor));
  const std::span<const int64_t> shape = shape_of(tensor);
  graph::Value value{
      .type = graph::ElementType::numbered(tensor.GetTensorTypeAndShapeInfo().GetElementType()),
      .shape = graph::Shape(shape.begin(), shape.end()),
      .constant = true};
  if (!value.type.is_readable()) throw InputError("it is a tensor of " + name_of(value.type));
  attach_bytes(value, [bytes = std::string(bytes_of(tensor.GetConst()))] { return bytes; });
  return value;
}

graph::SourceAttribute attribute_of(Ort::ConstOpAttr attribute) {
  using graph::Attribute;
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return {Attribute(single<int64_t>(attribute))};
    case ORT_OP_ATTR_FLOAT: return {Attribute(double{single<float>(attribute)})};
    case ORT_OP_ATTR_STRING: return {Attribute(single<std::string>(attribute))};
    case ORT_OP_ATTR_INTS: return {Attribute(several<int64_t>(attribute))};
    case ORT_OP_ATTR_STRINGS: return {Attribute(several<std::string>(attribute))};
    case ORT_OP_ATTR_TENSOR: return {tensor_in(attribute)};
    case ORT_OP_ATTR_FLOATS: {
      const std::vector<float> values = several<float>(attribute);
      return {Attribute(graph::Reals(values.begin(), values.end()))};
    }
    default: throw InputError("it is of a kind that is not covered");
  }
}

class GraphReader {
 public:
  ReadGraph read(Ort::ConstGraph graph) && {
    for (const Ort::OperatorSet& opset : graph.GetOperatorSets()) {
      // A node of a later opset that has not changed since still means the same.
      if (opset.domain.empty()) read_.piece.model.opset = std::min(opset.version, graph::kNewestOpset);
    }
    read_.nodes = graph.GetNodes();
    for (const Ort::ConstNode& node : read_.nodes) add(node);
    source().outputs = names_of(graph.GetOutputs());
    for (const Ort::ConstValueInfo& input : graph.GetInputs()) {
      const std::optional dims = declared_of(input).dims;  // for a scalar it takes any shape
      if (graph.GetParentNode() == nullptr && input.IsRequiredGraphInput() && dims && !dims->empty())
        read_.checked_inputs.insert(input.GetName());
    }
    return std::move(read_);
  }

 private:
  graph::SourceGraph& source() { return read_.piece.model.graph; }

  std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
    std::vector<std::string> names;
    for (const Ort::ConstValueInfo& value : values) {
      const std::string& name = names.emplace_back(value != nullptr ? value.GetName() : "");
      if (name.empty() || !read_.values.try_emplace(name, value).second) continue;
      const graph::Declared& declared = source().declared[name] = declared_of(value);
      if (!value.IsConstantInitializer() || !parts::declared_elements(source(), name)) continue;
      graph::Shape shape;
      for (const graph::DeclaredDim& dim : declared.dims.value()) shape.emplace_back(dim.extent.value());
      source().initializers.push_back({name, declared.type, std::move(shape), true});
    }
    return names;
  }

  void add(Ort::ConstNode from) {
    using graph::operator+;
    graph::SourceNode node{.op = from.GetOperatorType(), .domain = from.GetDomain(), .name = from.GetName()};
    const std::vector<std::string> captures = names_of(from.GetImplicitInputs());
    node.inputs = names_of(from.GetInputs()) + captures;
    node.outputs = names_of(from.GetOutputs());
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
    while (!node_names_.insert(node.name).second) node.name += "'";
    if (const std::string reason = read_attributes(from, node); !reason.empty())
      read_.excluded[node.name] = reason;
    source().nodes.push_back(std::move(node));
  }

  // Returns why the node cannot be claimed, if that shows here.
  static std::string read_attributes(Ort::ConstNode from, graph::SourceNode& node) {
    if (!from.GetEpName().empty()) return "a provider has it already";
    if (node.outputs.empty() || from.GetSinceVersion() > (node.domain.empty() ? graph::kNewestOpset : 1))
      return "the operator is not covered";
    for (const Ort::ConstOpAttr& attribute : from.GetAttributes()) {
      try {
        if (attribute.GetType() == ORT_OP_ATTR_GRAPH) return "its bodies are looked at by themselves";
        node.attributes[attribute.GetName()] = attribute_of(attribute);
      } catch (const std::exception& error) {
        return fmt::format("its attribute '{}' cannot be read: {}", attribute.GetName(), error.what());
      }
    }
    return {};
  }

  ReadGraph read_;
  std::set<std::string> node_names_;
};

}  // namespace

ReadGraph read_graph(Ort::ConstGraph graph) { return GraphReader().read(graph); }

api::ConstantViews constants_of(const ReadGraph& read) {
  api::ConstantViews constants;
  for (const graph::Value& initializer : read.piece.model.graph.initializers) {
    Ort::ConstValue tensor;
    check(read.values.at(initializer.name).GetInitializer(tensor));
    constants[initializer.name] = bytes_of(tensor);
  }
  return constants;
}

}  // namespace autotune::provider
