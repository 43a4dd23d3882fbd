// From a SourceModel to protobuf's messages.

#include <onnx/onnx_pb.h>

#include <set>

#include "onnx/source.h"

namespace autotune::graph {
namespace {

// The first in which an initializer need not be an input. ONNX Runtime asks for no later one for newer types.
constexpr int64_t kWrittenIrVersion = 7;

void write(const Declared& declared, onnx::ValueInfoProto& proto) {
  proto.set_name(declared.name);
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(declared.type.number()));
  if (!declared.dims) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const auto& [extent, name] : *declared.dims)
    extent ? shape.add_dim()->set_dim_value(*extent) : shape.add_dim()->set_dim_param(name);
}

void write(const Value& value, onnx::TensorProto& proto) {
  proto.set_name(value.name);
  proto.set_data_type(static_cast<int32_t>(value.type.number()));
  for (const int64_t extent : fixed(value.shape.value())) proto.add_dims(extent);
  if (value.data) return proto.set_raw_data(*stored_elements(value).bytes());
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& location = *proto.add_external_data();
  location.set_key("location");
  location.set_value("memory");
}

void write(const SourceAttribute& attribute, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (const auto* tensor = std::get_if<Value>(&attribute.value)) {
    proto.set_type(Proto::TENSOR);
    return write(*tensor, *proto.mutable_t());
  }
  const auto& plain = std::get<Attribute>(attribute.value);
  if (const auto* integer = std::get_if<int64_t>(&plain)) {
    proto.set_type(Proto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&plain)) {
    proto.set_type(Proto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&plain)) {
    proto.set_type(Proto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&plain)) {
    proto.set_type(Proto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<Reals>(&plain)) {
    proto.set_type(Proto::FLOATS);
    for (const double each : *reals) proto.add_floats(static_cast<float>(each));
  } else {
    proto.set_type(Proto::STRINGS);
    for (const std::string& each : std::get<std::vector<std::string>>(plain)) proto.add_strings(each);
  }
}

void write(const SourceNode& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  proto.set_domain(node.domain);
  proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, attribute] : node.attributes) {
    onnx::AttributeProto& added = *proto.add_attribute();
    added.set_name(name);
    write(attribute, added);
  }
}

}  // namespace

std::string write_model(const SourceModel& model) {
  onnx::ModelProto proto;
  proto.set_ir_version(kWrittenIrVersion);
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("graph");
  for (const Declared& input : model.graph.inputs) write(input, *graph.add_input());
  for (const Value& initializer : model.graph.initializers) write(initializer, *graph.add_initializer());
  std::set<std::string> domains{""};
  for (const SourceNode& node : model.graph.nodes) {
    write(node, *graph.add_node());
    domains.insert(node.domain);
  }
  for (const std::string& output : model.graph.outputs)
    write(model.graph.declared.at(output), *graph.add_output());
  for (const std::string& domain : domains) {
    onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(domain.empty() ? model.opset : 1);
  }
  return proto.SerializeAsString();
}

}  // namespace autotune::graph
