#include "onnx/integer_forms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "onnx/integer_products.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// Within these, no byte times the scale overflows or loses a digit.
bool is_ordinary_scale(const std::optional<double>& scale) { return scale >= 1e-30 && scale <= 1e30; }

std::optional<double> zero_point_number(const Rewriter& graph, ValueId zero) {
  return zero == kAbsent ? 0 : graph[zero].scalar();
}

// How floats become bytes. Its scale and its zero point are single elements.
struct Quantizer {
  ValueId scale = kAbsent;
  ValueId zero = kAbsent;
  ElementType type;
};

Quantizer quantizer_of(const Rewriter& graph, const QuantizedValue& x) {
  return {x.scale, x.zero, graph.type(x.integers)};
}

bool are_alike(const Rewriter& graph, const Quantizer& a, const Quantizer& b) {
  const auto same = [&](ValueId first, ValueId second) {
    const std::optional<double> number = zero_point_number(graph, first);
    return first == second || (number && number == zero_point_number(graph, second));
  };
  return a.type == b.type && same(a.scale, b.scale) && same(a.zero, b.zero);
}

ValueId flipped(Rewriter& graph, ValueId x) {
  return graph.add(kFlipSign, {x}, other_sign(graph.type(x)), graph.shape(x));
}

ValueId as_floats(Rewriter& graph, const QuantizedValue& x) {
  return graph.add("DequantizeLinear", {x.integers, x.scale, x.zero}, DType::kFloat32,
                   graph.shape(x.integers));
}

ValueId zero_point_value(Rewriter& graph, const Quantizer& to) {
  return to.zero != kAbsent ? to.zero : graph.scalar(0, to.type);
}

// Whether it is a Relu or a Clip that changes only what would saturate anyway.
bool is_idle_before(const Rewriter& graph, const Operation* node, const Quantizer& to) {
  if (node == nullptr || !(node->is("Relu") || node->is("Clip"))) return false;
  const std::optional<double> scale = graph[to.scale].scalar(), zero = zero_point_number(graph, to.zero);
  if (!is_ordinary_scale(scale) || !zero) return false;
  const auto quantized_bound = [&](size_t position, double fallback) {
    const double bound =
        node->input(position) == kAbsent ? fallback : graph[node->inputs[position]].scalar().value_or(NAN);
    return std::nearbyint(static_cast<float>(bound) / static_cast<float>(*scale)) + *zero;
  };
  return quantized_bound(1, node->is("Relu") ? 0 : -kInfinity) <= 0 &&
         quantized_bound(2, kInfinity) >= UINT8_MAX;
}

bool has_padding(const Operation& pool) {
  return std::ranges::any_of(pool.dims("pads"), [](const Dim& pad) { return pad != 0; });
}

// Every window then meets the input.
bool has_narrow_padding(const Operation& pool) {
  const Dims pads = pool.dims("pads");
  const Ints kernel = pool.ints("kernel_shape"), dilations = pool.ints("dilations");
  for (size_t i = 0; i < pads.size(); ++i) {
    const size_t axis = i % kernel.size();
    if (pads[i] != 0 && (pads[i].most() >= kernel[axis] || dilations[axis] != 1)) return false;
  }
  return true;
}

bool takes_maximum(const Operation& node) {
  return node.is("GlobalMaxPool") ||
         (node.is("MaxPool") && node.outputs.size() == 1 && has_narrow_padding(node));
}

// Each element of its results is one of its first input's, or for a Concat any input's, or a Pad's value.
bool only_picks(const Operation& node) {
  if (node.is("Resize"))
    return node.text("mode") == "nearest" &&
           node.text("coordinate_transformation_mode") != "tf_crop_and_resize";
  return takes_maximum(node) ||
         (node.domain.empty() &&
          is_among(node.op, {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements",
                             "GatherND", "Pad", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze",
                             "Tile", "Transpose", "Unsqueeze"}));
}

size_t picked_inputs(const Operation& node) { return node.is("Concat") ? node.inputs.size() : 1; }

Rewriter::Ids pick_before_dequantizing(Rewriter& graph, const Operation& node) {
  const std::optional<QuantizedValue> first = dequantized_from(graph, node.inputs[0]);
  if (!first || graph[node.outputs[0]].constant) return {};
  const Quantizer common = quantizer_of(graph, *first);
  Rewriter::Ids inputs = node.inputs;
  for (size_t i = 0; i < picked_inputs(node); ++i) {
    const std::optional<QuantizedValue> part = dequantized_from(graph, inputs[i]);
    if (!part || !are_alike(graph, common, quantizer_of(graph, *part))) return {};
    inputs[i] = part->integers;
  }
  if ((takes_maximum(node) || node.is("Pad")) && !is_ordinary_scale(graph[common.scale].scalar())) return {};
  if (node.is("Pad")) {
    if (zero_point_number(graph, node.input(1)) != 0.0) return {};
    inputs = {inputs[0], common.zero};
  }
  Rewriter::Ids results = graph.repeat(node, inputs, common.type);
  for (ValueId& result : results) result = as_floats(graph, {result, common.scale, common.zero});
  return results;
}

Rewriter::Ids pick_before_flipping(Rewriter& graph, const Operation& node) {
  Rewriter::Ids inputs = node.inputs;
  for (size_t i = 0; i < picked_inputs(node); ++i) {
    const Operation* flip = graph.maker(inputs[i], kFlipSign);
    if (flip == nullptr) return {};
    inputs[i] = flip->inputs[0];
  }
  if (node.is("Pad")) {
    if (!zero_point_number(graph, node.input(1))) return {};
    inputs = {inputs[0], flipped_zero_point(graph, node.input(1), graph.type(node.inputs[0]))};
  }
  Rewriter::Ids results = graph.repeat(node, inputs, graph.type(inputs[0]));
  for (ValueId& result : results) result = flipped(graph, result);
  return results;
}

// A mean that keeps its one axis may begin a normalisation in pieces, which is one task as it stands.
bool takes_mean(const Operation& node) {
  if (node.is("ReduceMean")) return node.ints("axes").size() > (node.integer("keepdims") != 0 ? 1U : 0U);
  return node.is("AveragePool") || node.is("GlobalAveragePool");
}

// The mean of the bytes, dequantised. Padding that counts is put around them first, as their zero point.
ValueId mean_before_dequantizing(Rewriter& graph, Operation node) {
  std::optional<QuantizedValue> x = dequantized_from(graph, node.inputs[0]);
  if (!x || graph[node.outputs[0]].constant || count_of(graph.shape(x->integers)) == 0) return kAbsent;
  const ValueId zero = zero_point_value(graph, quantizer_of(graph, *x));
  if (node.is("AveragePool") && node.integer("count_include_pad") != 0 && has_padding(node)) {
    if (node.integer("ceil_mode") != 0) return kAbsent;
    const Dims pads = node.dims("pads");
    Shape shape = graph.shape(x->integers);
    const int64_t rank = std::ssize(pads) / 2;
    for (int64_t axis = 0; axis < rank; ++axis) shape[2 + axis] += pads[axis] + pads[rank + axis];
    const Dims all = Dims{0, 0} + part_of(pads, 0, rank) + Dims{0, 0} + part_of(pads, rank);
    x->integers = graph.add("Pad", {x->integers, zero}, graph.type(zero), shape,
                            {{"mode", "constant"}, {"pads", dims_attribute(all)}});
    node.attributes["pads"] = Ints(pads.size(), 0);
  }
  if (node.is("AveragePool") && !has_narrow_padding(node)) return kAbsent;
  const ValueId widened = graph.add(kWiden, {x->integers}, DType::kFloat32, graph.shape(x->integers));
  const ValueId mean = graph.repeat(node, {widened}, DType::kFloat32)[0];
  return graph.add(kRescale, {mean, x->scale, zero}, DType::kFloat32, graph.shape(mean));
}

ValueId dequantized_without_flip(Rewriter& graph, const Operation& node) {
  const Operation* flip = graph.maker(node.inputs[0], kFlipSign);
  const ElementType type = graph.type(node.inputs[0]);
  if (flip == nullptr || count_of(graph.shape(node.inputs[1])) != 1) return kAbsent;
  if (node.input(2) != kAbsent && graph.type(node.inputs[2]) != type) return kAbsent;
  const ValueId zero = flipped_zero_point(graph, node.input(2), type);
  return graph.repeat(node, {flip->inputs[0], node.inputs[1], zero}, graph.type(node.outputs[0]))[0];
}

ValueId requantized_unsigned(Rewriter& graph, const Operation& node) {
  if (graph.type(node.outputs[0]) != DType::kInt8) return kAbsent;
  const ValueId zero = flipped_zero_point(graph, node.inputs[2], DType::kInt8);
  return flipped(graph, graph.repeat(node, {node.inputs[0], node.inputs[1], zero}, DType::kUInt8)[0]);
}

// The bytes that `x` was dequantised from, if quantising gives them back.
ValueId bytes_again(const Rewriter& graph, ValueId x, const Quantizer& to) {
  const std::optional<QuantizedValue> source = dequantized_from(graph, x);
  const bool cancels = source && are_alike(graph, quantizer_of(graph, *source), to) &&
                       is_ordinary_scale(graph[to.scale].scalar());
  return cancels ? source->integers : kAbsent;
}

QuantizedValue as_unsigned(Rewriter& graph, const QuantizedValue& x) {
  const Quantizer own = quantizer_of(graph, x);
  if (own.type != DType::kInt8) return {x.integers, x.scale, zero_point_value(graph, own)};
  const Operation* flip = graph.maker(x.integers, kFlipSign);
  return {flip != nullptr ? flip->inputs[0] : flipped(graph, x.integers), x.scale,
          flipped_zero_point(graph, x.zero, own.type)};
}

ValueId unsigned_sum(Rewriter& graph, QuantizedValue a, QuantizedValue b, const Quantizer& to,
                     const Shape& shape, Rewriter::Attributes attributes = {}) {
  a = as_unsigned(graph, a);
  b = as_unsigned(graph, b);
  return graph.add(
      kQLinearAdd,
      {a.integers, a.scale, a.zero, b.integers, b.scale, b.zero, to.scale, zero_point_value(graph, to)},
      DType::kUInt8, shape, std::move(attributes));
}

ValueId sum_without_signs(Rewriter& graph, const Operation& node) {
  const auto is_signed = [&](size_t position) {
    return node.input(position) == kAbsent || graph.type(node.inputs[position]) == DType::kInt8;
  };
  if (!std::ranges::all_of(std::array{0, 2, 3, 5, 7}, is_signed)) return kAbsent;
  const Quantizer to{node.input(6), flipped_zero_point(graph, node.input(7), DType::kInt8), DType::kUInt8};
  return flipped(graph, unsigned_sum(graph, {node.input(0), node.input(1), node.input(2)},
                                     {node.input(3), node.input(4), node.input(5)}, to,
                                     graph.shape(node.outputs[0]), {{"was_signed", int64_t{1}}}));
}

// A QLinearAdd loses digits where the scales are far apart. It also adds the zero point before it rounds, so
// an odd one turns the ties that round scales make.
ValueId sum_of_bytes(Rewriter& graph, const Operation& add, const Quantizer& to) {
  constexpr double kLargestRatio = 64;
  const std::optional<QuantizedValue> a = dequantized_from(graph, add.inputs[0]),
                                      b = dequantized_from(graph, add.inputs[1]);
  const std::optional<double> scale = graph[to.scale].scalar(), zero = zero_point_number(graph, to.zero);
  if (!a || !b || !is_ordinary_scale(scale) || !zero) return kAbsent;
  for (const ValueId own : {a->scale, b->scale}) {
    const double ratio = graph[own].scalar().value_or(NAN) / *scale;
    const bool is_round = std::fmod(ratio, 0x1p-8) == 0;
    if (!(std::abs(ratio) <= kLargestRatio) || (is_round && std::fmod(*zero, 2) != 0)) return kAbsent;
  }
  return unsigned_sum(graph, *a, *b, to, graph.shape(add.outputs[0]));
}

ValueId requantized(Rewriter& graph, const Operation& rescale, const Quantizer& to) {
  const ValueId x = rescale.inputs[0], scale = rescale.inputs[1], zero = zero_point_value(graph, to);
  if (rescale.input(2) == kAbsent) {
    const ValueId ratio = graph.add("Div", {scale, to.scale}, DType::kFloat32, graph.shape(scale));
    return graph.add(kRequantize, {x, ratio, zero}, to.type, graph.shape(x));
  }
  const Operation* pool = graph.maker(x, "GlobalAveragePool");
  if (pool == nullptr) return kAbsent;
  return graph.add(kRequantizeMean, rescale.inputs + Rewriter::Ids{to.scale, zero}, to.type, graph.shape(x),
                   {{"count", dim_attribute(count_of(part_of(graph.shape(pool->inputs[0]), 2)))}});
}

// To uint8.
ValueId as_bytes(Rewriter& graph, ValueId x, const Quantizer& to, bool enters_concat = true) {
  while (is_idle_before(graph, graph.maker(x), to)) x = graph.maker(x)->inputs[0];
  ValueId bytes = bytes_again(graph, x, to);
  if (const Operation* rescale = graph.maker(x, kRescale)) bytes = requantized(graph, *rescale, to);
  if (const Operation* add = graph.maker(x, "Add")) bytes = sum_of_bytes(graph, *add, to);
  if (bytes != kAbsent) return bytes;
  if (const Operation* concat = graph.maker(x, "Concat"); concat != nullptr && enters_concat) {
    Rewriter::Ids parts;
    for (const ValueId part : concat->inputs) parts.push_back(as_bytes(graph, part, to, false));
    return graph.repeat(*concat, parts, to.type)[0];
  }
  return graph.add("QuantizeLinear", {x, to.scale, zero_point_value(graph, to)}, to.type, graph.shape(x));
}

// Some exporters give each reader of a tensor a QuantizeLinear of its own. By the tensor, the type, the scale
// and the zero point, these are the results of those that run in every call.
using EarlierBytes = std::map<std::tuple<ValueId, int64_t, double, double>, ValueId>;

ValueId quantized_to(Rewriter& graph, ValueId x, const Quantizer& to) {
  if (to.type == DType::kUInt8) return as_bytes(graph, x, to);
  if (const ValueId bytes = bytes_again(graph, x, to); bytes != kAbsent) return bytes;
  return flipped(graph,
                 as_bytes(graph, x, {to.scale, flipped_zero_point(graph, to.zero, to.type), DType::kUInt8}));
}

ValueId quantized_once(Rewriter& graph, const Operation& node, EarlierBytes& earlier) {
  const ValueId x = node.inputs[0];
  const Quantizer to{node.inputs[1], node.input(2), graph.type(node.outputs[0])};
  const int64_t precision = node.integer("precision", 0);
  const bool is_usual =
      holds_bytes(to.type) && graph.type(x) == DType::kFloat32 && graph.type(to.scale) == DType::kFloat32 &&
      (precision == 0 || precision == graph.type(x).number()) && count_of(graph.shape(to.scale)) == 1 &&
      (to.zero == kAbsent || graph.type(to.zero) == to.type);
  if (!is_usual || graph[node.outputs[0]].constant) return kAbsent;
  const std::optional<double> scale = graph[to.scale].scalar(), zero = zero_point_number(graph, to.zero);
  const bool always_runs = node.repeat == 1 && node.branch.empty() && is_true(node.condition);
  if (!always_runs || !is_ordinary_scale(scale) || !zero) return quantized_to(graph, x, to);
  const auto [entry, is_new] = earlier.try_emplace({x, to.type.number(), *scale, *zero});
  if (is_new) entry->second = quantized_to(graph, x, to);
  return entry->second;
}

Rewriter::Ids integer_form_of(Rewriter& graph, const Operation& node, EarlierBytes& earlier) {
  if (only_picks(node)) {
    const Rewriter::Ids results = pick_before_dequantizing(graph, node);
    return results.empty() ? pick_before_flipping(graph, node) : results;
  }
  ValueId result = kAbsent;
  if (node.is("QuantizeLinear")) result = quantized_once(graph, node, earlier);
  if (node.is("DequantizeLinear")) result = dequantized_without_flip(graph, node);
  if (node.qualified_op() == kRequantize) result = requantized_unsigned(graph, node);
  if (node.qualified_op() == kQLinearAdd) result = sum_without_signs(graph, node);
  if (is_integer_product(node)) result = tidy_integer_product(graph, node);
  if (node.is("Conv") || node.is("Gemm") || node.is("MatMul")) result = product_from_integers(graph, node);
  if (takes_mean(node)) result = mean_before_dequantizing(graph, node);
  return result == kAbsent ? Rewriter::Ids() : Rewriter::Ids{result};
}

Rewriter::Ids marked_if_shrinking(Rewriter& graph, const Operation& node) {
  const LiteralPtr scales = node.qualified_op() == kRequantize ? graph.elements(node.inputs[1]) : nullptr;
  if (scales == nullptr || !std::ranges::all_of(scales->reals(), [](double s) { return std::abs(s) < 1; }))
    return {};
  const ValueId result = node.outputs[0];
  return {graph.add(kRequantize, node.inputs, graph.type(result), graph.shape(result),
                    {{"shrinks", int64_t{1}}})};
}

}  // namespace

void prefer_integer_forms(Graph& graph) {
  const auto is_quantized = [](const Operation& node) {
    return node.is("QuantizeLinear") || node.is("DequantizeLinear") || is_integer_product(node);
  };
  if (std::ranges::none_of(graph.nodes, is_quantized)) return;
  EarlierBytes earlier;
  Rewriter::run(graph, [&](Rewriter& rewriter, const Operation& node) {
    return integer_form_of(rewriter, node, earlier);
  });
  Rewriter::run(graph, marked_if_shrinking);
}

}  // namespace autotune::graph
