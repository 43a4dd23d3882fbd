// From protobuf's messages to a SourceModel.

#include <fmt/core.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>

#include "onnx/file_checks.h"
#include "onnx/source.h"
#include "onnx/upgrade.h"
#include "support/error.h"
#include "support/files.h"

namespace autotune::graph {
namespace {

// Fields that are newer than the message classes may be.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

// A field of strings or messages, whether or not these classes know it.
std::vector<std::string> field_bytes(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string field_text(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> found = field_bytes(message, number);
  return found.empty() ? "" : found.back();
}

std::string domain_of(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Message>
std::optional<int64_t> opset_of(const Message& message) {
  for (const onnx::OperatorSetIdProto& opset : message.opset_import()) {
    if (!domain_of(opset.domain()).empty()) continue;
    if (opset.version() <= kNewestOpset) return opset.version();
    throw InputError(
        fmt::format("it is of opset {}, and the newest that is known is {}", opset.version(), kNewestOpset),
        fmt::format("export the model with opset {} or an earlier one", kNewestOpset));
  }
  return std::nullopt;
}

Declared declared_of(const onnx::ValueInfoProto& info) {
  Declared declared{.name = info.name()};
  declared.is_tensor =
      info.type().has_tensor_type() || info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET;
  const onnx::TypeProto::Tensor& tensor = info.type().tensor_type();
  declared.type = ElementType::numbered(tensor.elem_type());
  if (!tensor.has_shape()) return declared;
  declared.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    // Some exporters write an open dimension as -1, or name every one of them "?".
    const bool fixed = dim.has_dim_value() && dim.dim_value() != -1;
    declared.dims->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt,
                              dim.dim_param() == "?" ? "" : dim.dim_param()});
  }
  return declared;
}

// Writers may put elements in a list of the nearest wider type, where 16-bit floats are their bits. Of a
// narrow type, the list holds the bytes.
std::string listed_bytes(const onnx::TensorProto& tensor, size_t width) {
  std::string bytes;
  const auto append = [&](const auto& list) {
    for (const auto& element : list)
      bytes.append(reinterpret_cast<const char*>(&element), std::min(width, sizeof element));
  };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int32_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  return bytes;
}

int listed_width(ElementType type) { return std::max(bits_of(type) / 8, 1); }

int64_t parse_offset(const std::string& text) {
  int64_t offset = -1;
  std::from_chars(text.data(), text.data() + text.size(), offset);
  if (offset < 0) throw InputError(fmt::format("its external data has the offset '{}'", text));
  return offset;
}

class Reader {
 public:
  // `owner` keeps alive the messages that weights are later read from.
  Reader(std::string path, std::shared_ptr<onnx::ModelProto> owner)
      : path_(std::move(path)), owner_(std::move(owner)) {}

  SourceModel model() {
    SourceModel model{.name = owner_->graph().name(), .opset = opset_of(*owner_).value_or(1)};
    model.graph = graph_of(owner_->graph());
    for (const onnx::FunctionProto& function : owner_->functions()) {
      const std::string overload = field_text(function, kFunctionOverloadField);
      model.functions[qualified_op(domain_of(function.domain()), function.name(), overload)] =
          function_of(function);
    }
    return model;
  }

 private:
  SourceGraph graph_of(const onnx::GraphProto& proto) {
    SourceGraph graph;
    for (const auto& input : proto.input()) graph.inputs.push_back(declared_of(input));
    for (const auto& tensor : proto.initializer()) graph.initializers.push_back(constant_of(tensor));
    for (const auto& tensor : proto.sparse_initializer()) graph.initializers.push_back(constant_of(tensor));
    for (const auto& node : proto.node()) graph.nodes.push_back(node_of(node));
    for (const auto& info : proto.value_info()) graph.declared[info.name()] = declared_of(info);
    for (const auto& output : proto.output()) {
      graph.outputs.push_back(output.name());
      Declared& declared = graph.declared[output.name()];
      if (!declared.dims) declared = declared_of(output);
    }
    put_in_order(graph);
    return graph;
  }

  SourceFunction function_of(const onnx::FunctionProto& proto) {
    SourceFunction function{.opset = opset_of(proto)};
    for (const std::string& input : proto.input()) function.body.inputs.push_back({.name = input});
    for (const auto& node : proto.node()) function.body.nodes.push_back(node_of(node));
    function.body.outputs.assign(proto.output().begin(), proto.output().end());
    put_in_order(function.body);
    for (const std::string& bytes : field_bytes(proto, kFunctionDefaultsField)) {
      // Parsed into a spare node of the model, so that it lives as long as the other messages.
      onnx::AttributeProto& attribute = *owner_->mutable_graph()->add_node()->add_attribute();
      if (attribute.ParseFromString(bytes)) add_attribute(attribute, function.defaults);
    }
    return function;
  }

  SourceNode node_of(const onnx::NodeProto& proto) {
    SourceNode node{.op = proto.op_type(),
                    .domain = domain_of(proto.domain()),
                    .name = proto.name(),
                    .inputs = {proto.input().begin(), proto.input().end()},
                    .outputs = {proto.output().begin(), proto.output().end()}};
    if (!node.domain.empty()) node.overload = field_text(proto, kNodeOverloadField);
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    for (const auto& attribute : proto.attribute()) add_attribute(attribute, node.attributes);
    return node;
  }

  // Goes by the field that is set, since old files give no type.
  void add_attribute(const onnx::AttributeProto& proto, SourceAttributes& attributes) {
    using Proto = onnx::AttributeProto;
    const auto set = [&](auto value) { attributes[proto.name()].value = std::move(value); };
    const auto is = [&](Proto::AttributeType type, bool present) {
      return proto.type() == type || (proto.type() == Proto::UNDEFINED && present);
    };
    if (!proto.ref_attr_name().empty()) return set(SourceAttribute::Reference{proto.ref_attr_name()});
    if (proto.has_t()) return set(constant_of(proto.t()));
    if (proto.has_sparse_tensor()) return set(constant_of(proto.sparse_tensor()));
    if (proto.has_g()) return set(std::make_shared<const SourceGraph>(graph_of(proto.g())));
    if (is(Proto::INT, proto.has_i())) return set(Attribute(proto.i()));
    if (is(Proto::FLOAT, proto.has_f())) return set(Attribute(double{proto.f()}));
    if (is(Proto::STRING, proto.has_s())) return set(Attribute(proto.s()));
    if (is(Proto::INTS, proto.ints_size() > 0))
      return set(Attribute(Ints(proto.ints().begin(), proto.ints().end())));
    if (is(Proto::FLOATS, proto.floats_size() > 0)) {
      return set(Attribute(Reals(proto.floats().begin(), proto.floats().end())));
    }
    if (is(Proto::STRINGS, proto.strings_size() > 0)) {
      set(Attribute(std::vector<std::string>(proto.strings().begin(), proto.strings().end())));
    }
  }

  // Only its shape is read.
  Value constant_of(const onnx::SparseTensorProto& proto) {
    Value value = constant_of(proto.values());
    value.shape = Shape(proto.dims().begin(), proto.dims().end());
    value.data = nullptr;
    value.packed = nullptr;
    element_count(*value.shape);
    return value;
  }

  Value constant_of(const onnx::TensorProto& proto) {
    Value value{.name = proto.name(),
                .type = ElementType::numbered(proto.data_type()),
                .shape = Shape(proto.dims().begin(), proto.dims().end()),
                .constant = true};
    within(fmt::format("tensor '{}'", proto.name()), [&] {
      const int64_t length = stored_bytes(value.type, element_count(*value.shape));
      if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
        attach_external(proto, length, value);
      } else if (value.type.is_readable()) {
        attach_embedded(proto, length, value);
      }
    });
    return value;
  }

  void attach_embedded(const onnx::TensorProto& proto, int64_t length, Value& value) const {
    const int64_t listed = int64_t{proto.float_data_size()} + proto.double_data_size() +
                           proto.int32_data_size() + proto.int64_data_size() + proto.uint64_data_size();
    const int64_t stored = listed > 0 ? listed * listed_width(value.type) : std::ssize(proto.raw_data());
    if (stored == 0 && length > 0) return;  // stripped of its weights
    if (stored != length) {
      throw InputError(fmt::format("it holds {} bytes, but {} {} takes {}", stored, name_of(value.type),
                                   list_text(*value.shape), length));
    }
    attach_bytes(value, [tensor = std::shared_ptr<const onnx::TensorProto>(owner_, &proto), type = value.type,
                         listed] {
      return listed > 0 ? listed_bytes(*tensor, listed_width(type)) : tensor->raw_data();
    });
  }

  void attach_external(const onnx::TensorProto& proto, int64_t length, Value& value) {
    std::string location;
    int64_t offset = 0;
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = parse_offset(entry.value());
    }
    const auto [known, is_new] = external_files_.try_emplace(location);
    ExternalFile& file = known->second;
    if (is_new) {
      file.path = find_external_file(path_, location).value_or("");
      file.status = status_of(file.path);
    }
    if (!file.status || std::cmp_less(file.status->st_size, static_cast<uint64_t>(offset) + length)) {
      value.missing_file = location;
    } else if (value.type.is_readable()) {
      attach_bytes(value, [path = file.path, status = *file.status, offset, length] {
        return read_part(path, status, offset, length);
      });
    }
  }

  struct ExternalFile {
    std::string path;
    std::optional<struct stat> status;  // nothing if there is no such file
  };

  std::string path_;
  std::shared_ptr<onnx::ModelProto> owner_;
  std::map<std::string, ExternalFile> external_files_;
};

}  // namespace

SourceModel read_model(const std::string& path, std::string bytes) {
  auto proto = std::make_shared<onnx::ModelProto>();
  if (!proto->ParseFromString(bytes) || !proto->has_graph()) refuse_non_model(bytes);
  std::string().swap(bytes);
  // The opsets follow the graph, so a file can be cut between the two and still parse.
  constexpr int64_t kFirstIrWithOpsets = 3;
  if (proto->opset_import_size() == 0 && proto->ir_version() >= kFirstIrWithOpsets) {
    throw InputError("the model names no opset: it is truncated or incomplete",
                     "download or export it again");
  }
  if (proto->graph().output_size() == 0) {
    throw InputError("the graph has no outputs: it is empty, or this is not an ONNX model",
                     "export the model again");
  }
  return Reader(path, std::move(proto)).model();
}

}  // namespace autotune::graph
