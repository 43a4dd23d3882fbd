#include "model/anchors.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "model/block_anchor.h"
#include "model/integer_anchors.h"
#include "model/products.h"
#include "onnx/block_weights.h"
#include "onnx/integer_sums.h"
#include "onnx/operators.h"
#include "support/error.h"
#include "task/dim_spelling.h"

namespace autotune::graph {
namespace {

Shape stored_shape(Shape shape, Layout layout) {
  if (layout == Layout::kChannelsLast) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

int64_t stored_axis(int64_t axis, const Shape& shape, Layout layout) {
  if (layout == Layout::kChannelsFirst || axis == 0) return axis;
  return axis == 1 ? std::ssize(shape) - 1 : axis - 1;
}

// An operator that knows no layout follows that of the tensor it is given.
Layout layout_of(const Dataflow& flow, ValueId x, Layout of_images) {
  return flow.is_image(x) ? of_images : Layout::kChannelsFirst;
}

Anchor reading(ValueId x, std::string_view op, Layout layout) {
  Anchor anchor;
  anchor.spelling = Json::object({{"op", op}});
  anchor.operands = {{.value = x, .is_image = true}};
  anchor.layout = layout;
  return anchor;
}

Anchor on_image(const Dataflow& flow, ValueId x, std::string_view op, Layout layout,
                std::string_view channels_key = "channels") {
  const Shape& shape = flow.shape(x);
  if (shape.size() < 2) throw InputError("its input has no channels");
  Shape size(shape.begin() + 2, shape.end());
  if (size.size() > kMaxWindowRank) throw InputError("it has more than three spatial dimensions");
  if (size.empty()) size = {1};
  Anchor anchor = reading(x, op, layout);
  anchor.channels = Channels::kSecond;
  anchor.spelling.set("batch", spelling_of(shape[0])).set(channels_key, spelling_of(shape[1]));
  anchor.spelling.set("size", spelling_of(size)).set("layout", name_of(layout, size.size()));
  return anchor;
}

// The spatial pads of a node that only puts zeros around an image. `zero` is the value that stands for 0, if
// any does.
std::optional<Dims> zero_padding(const Dataflow& flow, const Operation* pad, ValueId zero) {
  if (pad == nullptr || !pad->is("Pad") || pad->dynamic || !pad->has("pads")) return std::nullopt;
  if (pad->text("mode", "constant") != "constant") return std::nullopt;
  const auto number = [&](ValueId id) { return id == kAbsent ? 0 : flow[id].scalar().value_or(NAN); };
  if (number(pad->input(1)) != number(zero)) return std::nullopt;
  const Dims pads = pad->dims("pads");
  Dims spatial;
  for (size_t i = 0; i < pads.size(); ++i) {
    const bool is_spatial = i % (pads.size() / 2) >= 2;
    if (pads[i].least() < 0 || (pads[i] != 0 && !is_spatial)) return std::nullopt;
    if (is_spatial) spatial.push_back(pads[i]);
  }
  return spatial;
}

// What a window slides over.
struct Padded {
  ValueId image = kAbsent;
  Dims pads;
  const Operation* pad = nullptr;  // the node in front whose zeros are among the pads
};

Padded own_padding(const Operation& node) { return {node.input(0), node.dims("pads")}; }

bool is_padded(const Padded& padded) {
  return std::ranges::any_of(padded.pads, [](const Dim& pad) { return pad != 0; });
}

Padded with_explicit_padding(const Dataflow& flow, const Operation& node) {
  Padded padded = own_padding(node);
  const Operation* pad = flow.producer(padded.image);
  const std::optional<Dims> more =
      zero_padding(flow, pad, is_integer_product(node) ? node.input(2) : kAbsent);
  if (!more || more->size() != padded.pads.size() || count_of(flow.shape(pad->input(0))) == 0) return padded;
  for (size_t i = 0; i < more->size(); ++i) padded.pads[i] += (*more)[i];
  return {pad->input(0), padded.pads, pad};
}

// Weights whose file is missing count as finite: such a model is only tuned, and needs the keys of the whole.
bool is_finite_constant(const Dataflow& flow, ValueId id) {
  constexpr int64_t kMostFilled = 1 << 24;
  if (const Operation* node = flow.producer(id)) {
    const bool keeps_values = is_view(*node) || is_any(*node, {"Transpose", "DequantizeLinear"});
    return keeps_values && flow[id].constant && is_finite_constant(flow, node->input(0));
  }
  const Value& value = flow[id];
  if (!value.data) return value.constant;
  if (value.is_fill && element_count(flow.shape(id)) > kMostFilled) return false;
  const LiteralPtr data = value.data();
  for (int64_t i = 0; i < data->size(); ++i) {
    if (!std::isfinite(data->real(i))) return false;
  }
  return true;
}

// A kernel skips the taps on its own padding, whereas a Pad's zero times an infinite weight is NaN.
Padded padding_of_convolution(const Dataflow& flow, const Operation& node) {
  if (is_integer_product(node)) return with_explicit_padding(flow, node);
  Padded padded = node.is("Conv") ? with_explicit_padding(flow, node) : own_padding(node);
  return padded.pad == nullptr || is_finite_constant(flow, node.input(1)) ? padded : own_padding(node);
}

void set_window(Anchor& anchor, const Dataflow& flow, const Operation& node, const Padded& padded) {
  anchor.spelling.set("kernel", node.ints("kernel_shape")).set("stride", node.ints("strides"));
  anchor.spelling.set("dilation", node.ints("dilations")).set("pad", spelling_of(padded.pads));
  if (padded.pad != nullptr && flow.sole_reader(padded.pad->output(0)) == &node) anchor.cover(*padded.pad);
}

Anchor convolution(const Dataflow& flow, const Operation& node, Layout layout) {
  const bool transposed = node.is("ConvTranspose");
  const ValueId weights = node.input(1);
  const ValueId bias = is_integer_product(node) ? kAbsent : node.input(2);
  const Padded padded = padding_of_convolution(flow, node);

  Anchor anchor = on_image(flow, padded.image, transposed ? "conv_transpose" : "conv", layout, "in_channels");
  set_window(anchor, flow, node, padded);
  anchor.spelling.set("out_channels", spelling_of(flow.shape(node.output(0)).at(1)));
  anchor.spelling.set("groups", node.integer("group"));
  if (transposed) anchor.spelling.set("output_pad", node.ints("output_padding"));
  anchor.spelling.set("constant_weights", flow[weights].constant);
  anchor.operands.push_back({weights});
  anchor.epilogue.covers_factor = flow[weights].constant;
  if (bias != kAbsent) {
    anchor.operands.push_back({bias});
    anchor.epilogue.add_bias(flow[bias].constant);
  }
  return anchor;
}

Anchor max_pool(const Dataflow& flow, const Operation& node, Layout layout) {
  Anchor anchor = on_image(flow, node.input(0), "max_pool", layout);
  set_window(anchor, flow, node, own_padding(node));
  anchor.spelling.set("ceil_mode", node.integer("ceil_mode") != 0);
  return anchor;
}

bool fits_in_window(const Dims& pads, const Ints& kernel) {
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i].most() >= kernel.at(i % kernel.size())) return false;
  }
  return true;
}

// Explicit zeros count towards the average, so they can join only pads that count too.
Anchor average_pool(const Dataflow& flow, const Operation& node, Layout layout) {
  const bool ceil_mode = node.integer("ceil_mode") != 0;
  Padded padded = own_padding(node);
  const bool pads_count = node.integer("count_include_pad") != 0 || !is_padded(padded);
  if (pads_count && !ceil_mode) {
    const Padded joined = with_explicit_padding(flow, node);
    if (fits_in_window(joined.pads, node.ints("kernel_shape"))) padded = joined;
  }
  Anchor anchor = on_image(flow, padded.image, "avg_pool", layout);
  set_window(anchor, flow, node, padded);
  anchor.spelling.set("ceil_mode", ceil_mode).set("count_include_pad", pads_count && is_padded(padded));
  return anchor;
}

Anchor global_pool(const Dataflow& flow, const Operation& node, Layout layout) {
  const bool is_max = is_any(node, {"GlobalMaxPool", "ReduceMax"});
  return on_image(flow, node.input(0), is_max ? "global_max_pool" : "global_avg_pool", layout);
}

const std::map<std::string, std::string_view>& reduce_kinds() {
  static const std::map<std::string, std::string_view> kinds = {
      {"ReduceSum", "sum"},        {"ReduceMean", "mean"},
      {"ReduceMax", "max"},        {"ReduceMin", "min"},
      {"ReduceProd", "prod"},      {"ReduceSumSquare", "sum_square"},
      {"ReduceL1", "l1"},          {"ReduceL2", "l2"},
      {"ReduceLogSum", "log_sum"}, {"ReduceLogSumExp", "log_sum_exp"}};
  return kinds;
}

Anchor reduce(const Dataflow& flow, const Operation& node, Layout of_images) {
  const ValueId x = node.input(0);
  const Shape& shape = flow.shape(x);
  Ints axes = node.ints("axes");
  if (node.has(graph::kAsOnnxRuntime) &&
      std::ranges::any_of(axes, [&](int64_t axis) { return shape[axis].least() == 0; }))
    throw InputError("its mean of nothing must be 0");
  if (is_any(node, {"ReduceMean", "ReduceMax"}) && flow.is_image(x) && axes == axes_from(2, shape))
    return global_pool(flow, node, of_images);

  const Layout layout =
      node.integer("keepdims") != 0 ? layout_of(flow, x, of_images) : Layout::kChannelsFirst;
  for (int64_t& axis : axes) axis = stored_axis(axis, shape, layout);
  std::ranges::sort(axes);
  Anchor anchor = reading(x, "reduce", layout);
  anchor.spelling.set("kind", reduce_kinds().at(node.op))
      .set("shape", spelling_of(stored_shape(shape, layout)));
  anchor.spelling.set("axes", axes);
  return anchor;
}

Anchor softmax(const Dataflow& flow, const Operation& node, Layout layout) {
  return softmax_of(flow, node.input(0), node.is("Softmax") ? "softmax" : "log_softmax", node.integer("axis"),
                    layout);
}

Anchor layer_norm(const Dataflow& flow, const Operation& node, Layout) {
  const ValueId x = node.input(0);
  const int64_t axis = node.integer("axis");
  Anchor anchor = layer_norm_of(flow, x, node.is("LayerNormalization") ? "layer_norm" : "rms_norm", axis,
                                node.real("epsilon"), Layout::kChannelsFirst);
  for (const auto& [part, value] : {std::pair{"scale", node.input(1)}, {"bias", node.input(2)}}) {
    if (value == kAbsent) continue;
    const Shape& shape = flow.shape(value);
    const int64_t leading = std::ssize(shape) - (std::ssize(flow.shape(x)) - axis);
    if (leading > 0 && count_of({shape.begin(), shape.begin() + leading}) != 1)
      throw InputError("its scale or bias changes from row to row");
    give_layer_norm(anchor, part, value, flow.shape(x), axes_from(axis, flow.shape(x)));
  }
  return anchor;
}

Anchor group_norm(const Dataflow& flow, const Operation& node, Layout layout) {
  const ValueId x = node.input(0);
  const Dim groups = node.is("GroupNormalization") ? node.dim("num_groups") : flow.shape(x).at(1);
  Anchor anchor = group_norm_of(flow, x, groups, node.real("epsilon"), layout);
  if (const ValueId scale = node.input(1); scale != kAbsent) {
    anchor.operands.push_back({scale});
    anchor.epilogue.add_scale(flow[scale].constant);
  }
  if (const ValueId bias = node.input(2); bias != kAbsent) {
    anchor.operands.push_back({bias});
    anchor.epilogue.add_bias(flow[bias].constant);
  }
  return anchor;
}

Anchor local_response_norm(const Dataflow& flow, const Operation& node, Layout layout) {
  Anchor anchor = on_image(flow, node.input(0), "lrn", layout);
  anchor.spelling.set("window", node.integer("size"));
  for (const char* key : {"alpha", "beta", "bias"}) anchor.spelling.set(key, node.real(key));
  return anchor;
}

using MakeAnchor = Anchor (*)(const Dataflow&, const Operation&, Layout);

MakeAnchor maker_of(const Operation& node) {
  constexpr MakeAnchor kMatmul = [](const Dataflow& flow, const Operation& matmul, Layout) {
    return matmul_of(flow, matmul);
  };
  static const std::map<std::string, MakeAnchor> makers = {
      {"Conv", convolution},
      {"ConvTranspose", convolution},
      {"ConvInteger", convolution},
      {"Gemm", kMatmul},
      {"MatMul", kMatmul},
      {"MatMulInteger", kMatmul},
      {"Einsum",
       [](const Dataflow& flow, const Operation& einsum, Layout) { return einsum_of(flow, einsum); }},
      {"MaxPool", max_pool},
      {"AveragePool", average_pool},
      {"GlobalAveragePool", global_pool},
      {"GlobalMaxPool", global_pool},
      {"Softmax", softmax},
      {"LogSoftmax", softmax},
      {"LayerNormalization", layer_norm},
      {"RMSNormalization", layer_norm},
      {"InstanceNormalization", group_norm},
      {"GroupNormalization", group_norm},
      {"LRN", local_response_norm}};
  if (node.qualified_op() == kBlockMatMul) return block_anchor;
  if (!node.domain.empty()) return nullptr;
  if (reduce_kinds().contains(node.op)) return reduce;
  const auto found = makers.find(node.op);
  return found != makers.end() ? found->second : nullptr;
}

bool reduces_without_task(const Operation& node) {
  if (node.is("BatchNormalization")) return node.integer("training_mode", 0) != 0;
  return is_any(node, {"GRU",
                       "LSTM",
                       "RNN",
                       "Attention",
                       "ArgMax",
                       "ArgMin",
                       "Hardmax",
                       "TopK",
                       "CumSum",
                       "CumProd",
                       "Det",
                       "GroupedMatMul",
                       "LpPool",
                       "GlobalLpPool",
                       "RoiAlign",
                       "MaxRoiPool",
                       "LpNormalization",
                       "MeanVarianceNormalization",
                       "NegativeLogLikelihoodLoss",
                       "SoftmaxCrossEntropyLoss"});
}

void check_tensors(const Dataflow& flow, const Operation& node) {
  std::vector<ValueId> tensors = {node.input(0), node.output(0)};
  std::ranges::copy_if(node.inputs, std::back_inserter(tensors), [](ValueId id) { return id != kAbsent; });
  for (const ValueId id : tensors) {
    if (count_of(flow.shape(id)) == 0) throw InputError("a tensor is empty");
    if (flow[id].type != flow[node.input(0)].type && !is_integer_product(node) &&
        node.qualified_op() != kBlockMatMul)
      throw InputError("its tensors differ in type");
  }
  if (node.dynamic) throw InputError("its parameters depend on data");
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent && !flow.is_private(node.outputs[i], {}))
      throw InputError("more than its first output is used");
  }
}

}  // namespace

bool meets_padding_with_infinity(const Dataflow& flow, const Operation& node) {
  const bool lacks_inputs = node.is("ConvTranspose") || (node.is("Conv") && is_padded(own_padding(node)));
  if (!lacks_inputs || !flow[node.input(1)].constant) return false;
  std::set<ValueId> seen = {kAbsent};
  for (std::vector<ValueId> origins = {node.input(1)}; !origins.empty();) {
    const ValueId id = origins.back();
    origins.pop_back();
    if (!seen.insert(id).second) continue;
    if (const Operation* producer = flow.producer(id)) {
      origins.insert(origins.end(), producer->inputs.begin(), producer->inputs.end());
    } else if (!flow[id].is_fill && !is_finite_constant(flow, id)) {
      return true;
    }
  }
  return false;
}

bool holds_reduction(const Operation& node) {
  if (node.is("Einsum")) return sums_over_an_index(node);
  if (reduce_kinds().contains(node.op) && node.has("axes") && node.ints("axes").empty()) return false;
  return maker_of(node) != nullptr || !node.refusal.empty() || reduces_without_task(node);
}

Anchor anchor_of(const Dataflow& flow, const Operation& node, Layout layout) {
  const MakeAnchor make = maker_of(node);
  if (!node.refusal.empty()) throw InputError(node.refusal);
  if (make == nullptr) throw InputError("there is no task for this operator");
  check_tensors(flow, node);
  Anchor anchor = make(flow, node, layout);
  anchor.node = &node;
  take_bytes(anchor, flow);
  anchor.cover(node);
  if (is_integer_product(node)) add_integer_operands(anchor, flow);
  return anchor;
}

Anchor softmax_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t axis, Layout layout) {
  const Shape& shape = flow.shape(x);
  Anchor anchor = reading(x, op, layout_of(flow, x, layout));
  anchor.spelling.set("shape", spelling_of(stored_shape(shape, anchor.layout)));
  anchor.spelling.set("axis", stored_axis(axis, shape, anchor.layout));
  return anchor;
}

Anchor group_norm_of(const Dataflow& flow, ValueId x, const Dim& groups, double epsilon, Layout layout) {
  Anchor anchor = on_image(flow, x, "group_norm", layout);
  anchor.spelling.set("groups", spelling_of(groups)).set("epsilon", epsilon);
  return anchor;
}

Anchor layer_norm_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t first_axis, double epsilon,
                     Layout layout) {
  const Shape& shape = flow.shape(x);
  Anchor anchor = reading(x, op, layout);
  anchor.channels = layout == Layout::kChannelsLast ? Channels::kSecond : Channels::kLast;
  anchor.spelling.set("shape", spelling_of(stored_shape(shape, layout)))
      .set("axis", stored_axis(first_axis, shape, layout));
  anchor.spelling.set("epsilon", epsilon).set("scale", false);
  if (op == "layer_norm") anchor.spelling.set("bias", false);
  return anchor;
}

void give_layer_norm(Anchor& anchor, std::string_view part, ValueId value, const Shape& shape,
                     const Ints& axes) {
  Shape row(shape.size(), 1);
  for (const int64_t axis : axes) row[axis] = shape[axis];
  anchor.spelling.set(part, true);
  anchor.operands.push_back({value, std::move(row)});
}

Ints axes_from(int64_t first, const Shape& shape) {
  Ints axes;
  for (int64_t axis = first; axis < std::ssize(shape); ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace autotune::graph
