#include "parts/node_rules.h"

#include <algorithm>
#include <set>

#include "onnx/operators.h"
#include "onnx/upgrade.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

// A recurrent layer is unrolled, so each time costs code to launch.
constexpr int64_t kMostUnrolledTimes = 256;

std::optional<std::string> obstacle_in_attributes(const graph::SourceNode& node, int64_t opset) {
  const graph::Operation named{.op = node.op, .domain = node.domain};
  for (const auto& [name, attribute] : node.attributes) {
    const auto* plain = std::get_if<graph::Attribute>(&attribute.value);
    try {
      check_attribute_in_opset(named, name, plain != nullptr ? *plain : graph::Reals(), opset);
    } catch (const InputError& error) {
      return error.what();
    }
  }
  return std::nullopt;
}

bool has_few_times(const graph::SourceNode& node, const graph::SourceGraph& graph) {
  const auto layout = node.attributes.find("layout");
  const bool is_batch_first = layout != node.attributes.end() &&
                              std::get<graph::Attribute>(layout->second.value) == graph::Attribute(1);
  const auto& dims = graph.declared.at(node.inputs.at(0)).dims;
  return dims && dims->size() == 3 &&
         (*dims)[is_batch_first ? 1 : 0].extent.value_or(INT64_MAX) <= kMostUnrolledTimes;
}

// Forms in which it departs from ONNX's reference by more than we follow.
bool is_read_otherwise(const graph::SourceNode& node, const graph::SourceGraph& graph) {
  const bool is_pool = node.op.ends_with("Pool");
  if (!is_pool && !is_among(node.op, {"Resize", "Upsample"})) return false;
  graph::Operation plain;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* value = std::get_if<graph::Attribute>(&attribute.value)) plain.attributes[name] = *value;
  }
  if (is_pool) {
    return plain.text("auto_pad", "").starts_with("SAME") &&
           std::ranges::any_of(plain.ints("dilations", graph::Ints()), [](int64_t step) { return step > 1; });
  }
  const std::string places = plain.text("coordinate_transformation_mode", "");
  if (places == "tf_crop_and_resize" || plain.integer("antialias", 0) != 0) return true;
  if (plain.text("mode", "nearest") == "nearest") return places == "half_pixel_symmetric";
  const graph::ElementType type = graph.declared.at(node.inputs.at(0)).type;
  return type.narrow() != nullptr || !is_float(type.dtype());
}

bool has_tasks(graph::ElementType type) {
  return type.narrow() != nullptr || type == DType::kFloat32 || type == DType::kFloat16 ||
         type == DType::kBFloat16 || type == DType::kInt8 || type == DType::kUInt8;
}

}  // namespace

std::optional<std::string> obstacle_to(const graph::SourceNode& node, const graph::SourceModel& model) {
  static const auto kCovered = [] {
    const std::vector<std::string_view> ops = graph::runnable_operators();
    return std::set(ops.begin(), ops.end());
  }();
  const std::string op = graph::qualified_op(node.domain, node.op);
  if (!kCovered.contains(op) && op != "Identity" && op != "Dropout") return "the operator is not covered";
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) {
      if (name.empty()) continue;
      const graph::Declared& value = model.graph.declared.at(name);
      if (!value.is_tensor) return "it has a value that is no tensor";
      if (!value.type.is_readable()) return "it has tensors of " + name_of(value.type);
    }
  }
  if (op == "Dropout" && node.inputs.size() > 2) return "it may be in training";
  // ONNX Runtime's kernel lets a cache be longer than its contents, and writes it in place.
  if (node.op == "GroupQueryAttention") return "its cache may be shared with its output";
  if (is_among(op, {"RNN", "GRU", "LSTM"}) && !has_few_times(node, model.graph))
    return "its length is open or long, and a recurrent layer is unrolled";
  if (is_read_otherwise(node, model.graph)) return "ONNX Runtime's answer to this form is not ONNX's";
  return obstacle_in_attributes(node, model.opset);
}

std::optional<std::string> reason_to_leave(const graph::SourceNode& node, const graph::SourceModel& model) {
  const bool finds_positions = node.op == "MaxPool" && node.outputs.size() > 1 && !node.outputs[1].empty();
  if (finds_positions || (node.op == "Einsum" && node.inputs.size() > 2) ||
      is_among(node.op, {"TopK", "RoiAlign", "MaxRoiPool", "GridSample", "DeformConv", "Det", "Col2Im",
                         "MultiHeadAttention"}))
    return "ONNX Runtime's kernel is as fast";
  // Kokoro divides one part of a bin by the other. Where ours are both exactly 0, ONNX Runtime's have its
  // noise.
  if (is_among(node.op, {"DFT", "STFT"}))
    return "the phases of its weak bins follow ONNX Runtime's own rounding";
  if (multiplies(node) && !has_tasks(model.graph.declared.at(node.inputs.at(0)).type))
    return "products of this type are not tuned";
  return std::nullopt;
}

bool decides_shape(const graph::SourceNode& node, size_t input) {
  const std::string& op = node.op;
  if (is_among(op, {"Range", "ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow",
                    "MelWeightMatrix"}))
    return true;
  if (op.starts_with("Reduce") ||
      is_among(op, {"Reshape", "Expand", "Tile", "Slice", "Squeeze", "Unsqueeze", "Split", "Resize",
                    "Upsample", "TopK", "CumSum", "CumProd", "DFT", "Col2Im", "CenterCropPad", "AffineGrid"}))
    return input > 0;
  if (is_among(op, {"Pad", "STFT"})) return input == 1 || input == 3;
  return (op == "OneHot" && input == 1) || (op == "MaxUnpool" && input == 2);
}

bool reads_only_shape(const graph::SourceNode& node) { return node.op == "Shape" || node.op == "Size"; }

bool multiplies(const graph::SourceNode& node) {
  return std::ranges::any_of(
      std::array{"Conv", "MatMul", "Gemm", "Einsum", "Attention", "RNN", "GRU", "LSTM"},
      [&](const char* word) { return has(node.op, word); });
}

std::optional<int64_t> declared_elements(const graph::SourceGraph& graph, const std::string& value) {
  const auto& dims = graph.declared.at(value).dims;
  if (!dims) return std::nullopt;
  int64_t elements = 1;
  for (const graph::DeclaredDim& dim : *dims) {
    if (!dim.extent || __builtin_mul_overflow(elements, *dim.extent, &elements)) return std::nullopt;
  }
  return elements;
}

}  // namespace autotune::parts
