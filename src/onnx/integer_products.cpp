#include "onnx/integer_products.h"

#include <algorithm>
#include <cmath>

#include "onnx/graph_builder.h"

namespace autotune::graph {
namespace {

// Two products of a byte and such a weight fit 16 bits.
constexpr int64_t kSmallWeight = 64;
constexpr int kMostViewsOfWeights = 4;

// A constant whose file is missing. Such a model is only tuned, so it is taken to be of the usual kind.
bool is_missing(const Rewriter& graph, ValueId id) {
  return id != kAbsent && !graph[id].missing_file.empty();
}

// Nothing unless the elements are known. An absent value is 0.
std::optional<Range> range_of_integers(const Rewriter& graph, ValueId id) {
  if (id == kAbsent) return Range();
  const LiteralPtr data = graph.elements(id);
  if (data == nullptr || data->size() == 0) return std::nullopt;
  if (size_of(data->type()) > 1) {
    const auto [least, most] = std::ranges::minmax(data->integers());
    return Range{least, most};
  }
  // There may be a billion of these.
  const int offset = data->type() == DType::kInt8 ? 128 : 0;
  int least = 255, most = 0;
  const char* end = data->bytes().data() + data->size();
  for (const char* byte = data->bytes().data(); byte != end; ++byte) {
    const int number = static_cast<uint8_t>(*byte) ^ offset;
    least = number < least ? number : least;
    most = number > most ? number : most;
  }
  return Range{least - offset, most - offset};
}

bool is_all_zeros(const Rewriter& graph, ValueId id) { return range_of_integers(graph, id) == Range(); }

// Constant bytes less `shift`, as int8s.
ValueId shifted_bytes(Rewriter& graph, ValueId id, int64_t shift) {
  if (shift == 0 && graph.type(id) == DType::kInt8) return id;
  Value value{graph[id].name, DType::kInt8, graph.shape(id), true, graph[id].data};
  if (!value.data) value.data = [data = graph.elements(id)] { return data; };
  value.data = [read = value.data, shift] {
    const LiteralPtr data = read();
    std::string bytes = data->bytes();
    for (char& byte : bytes) byte = static_cast<char>(byte - shift);
    return std::make_shared<const Literal>(DType::kInt8, data->shape(), std::move(bytes));
  };
  return graph.add_value(std::move(value));
}

// Constant integers of fewer bits become int8s. Nothing for any other type but a byte.
std::optional<QuantizedValue> weights_as_bytes(Rewriter& graph, QuantizedValue w) {
  const ElementType type = graph.type(w.integers);
  if (holds_bytes(type)) return w;
  if (type.narrow() == nullptr || !is_integer(type.dtype())) return std::nullopt;
  for (ValueId* id : {&w.integers, &w.zero}) {
    if (*id == kAbsent) continue;
    if (graph.elements(*id) == nullptr) return std::nullopt;
    *id = shifted_bytes(graph, *id, 0);
  }
  return w;
}

struct ProductOperand {
  ValueId bytes = kAbsent;
  ValueId zero = kAbsent;
  bool is_small = false;
};

ProductOperand tidy_activations(Rewriter& graph, ProductOperand x) {
  if (const Operation* flip = graph.maker(x.bytes, kFlipSign))
    x = {flip->inputs[0], flipped_zero_point(graph, x.zero, graph.type(x.bytes))};
  return {x.bytes, is_all_zeros(graph, x.zero) ? kAbsent : x.zero};
}

// Taking one number off the weights and their zero points changes no sum. It is chosen to make int8s that
// are small, or else that have no zero point.
ProductOperand tidy_weights(Rewriter& graph, const ProductOperand& w, bool looks_through = true) {
  if (!graph[w.bytes].constant) return tidy_activations(graph, w);
  if (const Operation* transpose = graph.maker(w.bytes, "Transpose"); transpose != nullptr && looks_through) {
    ProductOperand stored = tidy_weights(graph, {transpose->inputs[0], w.zero}, false);
    stored.bytes = graph.transpose(stored.bytes, transpose->ints("perm"));
    return stored;
  }
  const std::optional<Range> weights = range_of_integers(graph, w.bytes),
                             zeros = range_of_integers(graph, w.zero);
  if (!weights || !zeros) {
    const bool lacks_both = is_missing(graph, w.bytes) && is_missing(graph, w.zero);
    return {w.bytes, lacks_both || zeros == Range() ? kAbsent : w.zero};
  }
  const auto fits = [](const Range& range, int64_t shift, int64_t least, int64_t most) {
    return range.least - shift >= least && range.most - shift <= most;
  };
  const int64_t middle = graph.type(w.bytes) == DType::kInt8 ? 0 : 128;
  const int64_t wanted = zeros->least == zeros->most ? zeros->least : middle;
  int64_t shift = fits(*weights, wanted, INT8_MIN, INT8_MAX) ? wanted : middle;
  if (const int64_t other = weights->least + kSmallWeight;
      !fits(*weights, shift, -kSmallWeight, kSmallWeight) &&
      fits(*weights, other, -kSmallWeight, kSmallWeight) && fits(*zeros, other, INT8_MIN, INT8_MAX))
    shift = other;
  ProductOperand tidy{shifted_bytes(graph, w.bytes, shift), kAbsent,
                      fits(*weights, shift, -kSmallWeight, kSmallWeight)};
  if (*zeros != Range{shift, shift})
    tidy.zero =
        w.zero == kAbsent ? graph.scalar(real(-shift), DType::kInt8) : shifted_bytes(graph, w.zero, shift);
  return tidy;
}

ValueId integer_sums(Rewriter& graph, std::string_view op, const ProductOperand& x, const ProductOperand& w,
                     const Shape& shape, Rewriter::Attributes attributes) {
  if (w.is_small) attributes["weight_limit"] = kSmallWeight;
  return graph.add(op, {x.bytes, w.bytes, x.zero, w.zero}, DType::kInt32, shape, std::move(attributes));
}

bool makes_float32(const Rewriter& graph, const Operation& dequantize) {
  return graph.type(dequantize.inputs[1]) == DType::kFloat32 &&
         graph.type(dequantize.outputs[0]) == DType::kFloat32 &&
         (dequantize.input(2) == kAbsent ||
          graph.type(dequantize.inputs[2]) == graph.type(dequantize.inputs[0]));
}

// Integers with one scale, or with one for each place along `axis`. Exporters may move them after
// dequantising, and then the integers are moved alike.
std::optional<QuantizedValue> dequantized_along(Rewriter& graph, ValueId real, int64_t axis,
                                                int views = kMostViewsOfWeights) {
  const Operation* node = graph.maker(real);
  if (node == nullptr) return std::nullopt;
  if (node->is("DequantizeLinear")) {
    const bool fits = count_of(graph.shape(node->inputs[1])) == 1 ||
                      (node->integer("axis") == axis && node->integer("block_size", 0) == 0);
    if (!fits || !makes_float32(graph, *node)) return std::nullopt;
    return QuantizedValue{node->inputs[0], node->inputs[1], node->input(2)};
  }
  const bool is_view =
      node->is("Reshape") || node->is("Flatten") || node->is("Squeeze") || node->is("Unsqueeze");
  if (views == 0 || !(is_view || node->is("Transpose"))) return std::nullopt;
  const Shape from = graph.shape(node->inputs[0]), to = graph.shape(real);
  int64_t before = -1;
  if (axis >= 0 && !is_view) before = node->ints("perm")[axis];
  for (int64_t d = 0; axis >= 0 && is_view && d < std::ssize(from); ++d) {
    if (from[d] == to[axis] && count_of(part_of(from, 0, d)) == count_of(part_of(to, 0, axis))) before = d;
  }
  std::optional<QuantizedValue> source = dequantized_along(graph, node->inputs[0], before, views - 1);
  if (source) source->integers = graph.repeat(*node, {source->integers}, graph.type(source->integers))[0];
  return source;
}

// Whether the bias counts in the same steps as the sums, as far as a float32 can tell.
bool has_scale_of_sums(const Rewriter& graph, ValueId bias_scale, ValueId x_scale, ValueId w_scale) {
  constexpr double kFewRoundings = 0x1p-21;
  const LiteralPtr of_bias = graph.elements(bias_scale), of_x = graph.elements(x_scale),
                   of_w = graph.elements(w_scale);
  if (of_bias == nullptr || of_x == nullptr || of_w == nullptr) return false;
  for (int64_t i = 0; i < std::max(of_bias->size(), of_w->size()); ++i) {
    const double wanted = of_x->real(0) * of_w->real(i % of_w->size());
    if (!(std::abs(of_bias->real(i % of_bias->size()) - wanted) <= kFewRoundings * std::abs(wanted)))
      return false;
  }
  return true;
}

// A float product of dequantised operands, on its way to the integers.
class DequantizedProduct {
 public:
  DequantizedProduct(Rewriter& graph, const Operation& node)
      : graph_(graph), node_(node), shape_(graph.shape(node.outputs[0])), is_conv_(node.is("Conv")) {}

  ValueId rewrite() {
    if (count_of(shape_) == 0 || !find_operands()) return kAbsent;
    const ProductOperand x = tidy_activations(graph_, {x_.integers, x_.zero});
    const ProductOperand w = tidy_weights(graph_, {w_.integers, w_.zero});
    const double room =
        room_in_sums(terms().most(), w.zero == kAbsent && graph_.type(w.bytes) == DType::kInt8);
    if (room < 0) return kAbsent;
    ValueId sums = integer_sums(graph_, is_conv_ ? "ConvInteger" : "MatMulInteger", x, w, shape_,
                                is_conv_ ? node_.attributes : Rewriter::Attributes());
    const ValueId bias = node_.real("beta", 1) == 0 ? kAbsent : node_.input(2);
    const ValueId whole = integer_bias(bias, room);
    if (whole != kAbsent) sums = combine("Add", sums, by_channel(whole));
    const ValueId scale = combine("Mul", by_channel(w_.scale), times(x_.scale, node_.real("alpha", 1)));
    const ValueId product = graph_.add(kRescale, {sums, scale}, DType::kFloat32, shape_);
    if (bias == kAbsent || whole != kAbsent) return product;
    return combine("Add", product, is_conv_ ? by_channel(bias) : times(bias, node_.real("beta")));
  }

 private:
  ValueId operand(size_t position, std::string_view transposed) {
    Ints perm = all_axes(std::ssize(graph_.shape(node_.input(position))));
    if (node_.integer(transposed, 0) == 0) return node_.inputs[position];
    std::swap(perm[perm.size() - 2], perm.back());
    return graph_.transpose(node_.inputs[position], perm);
  }

  bool find_operands() {
    const int64_t rank = std::ssize(graph_.shape(node_.input(1)));
    const auto x = dequantized_along(graph_, operand(0, "transA"), -1);
    if (!x || !holds_bytes(graph_.type(x->integers))) return false;
    auto w = dequantized_along(graph_, operand(1, "transB"), is_conv_ ? 0 : rank > 1 ? rank - 1 : -1);
    if (w) w = weights_as_bytes(graph_, *w);
    if (!w) return false;
    x_ = *x;
    w_ = *w;
    return node_.input(2) == kAbsent || graph_.type(node_.inputs[2]) == DType::kFloat32;
  }

  // Of one sum.
  Dim terms() const {
    return is_conv_ ? count_of(part_of(graph_.shape(w_.integers), 1)) : graph_.shape(x_.integers).back();
  }

  // Quantisers give a channel whose weights are next to nothing a bias near the end of int32.
  bool has_room_in_each_channel(ValueId bias, double room) const {
    const LiteralPtr biases = graph_.elements(bias), weights = graph_.elements(w_.integers);
    const LiteralPtr zeros = w_.zero != kAbsent ? graph_.elements(w_.zero) : nullptr;
    const int64_t channels = biases->size(), depth = terms().most();
    if (weights == nullptr || weights->size() != channels * depth || (w_.zero != kAbsent && zeros == nullptr))
      return false;
    const std::optional<Range> x_zero = range_of_integers(graph_, x_.zero);
    if (!x_zero) return false;
    const double lowest = real((graph_.type(x_.integers) == DType::kInt8 ? INT8_MIN : 0) - x_zero->least);
    for (int64_t c = 0; c < channels; ++c) {
      double least = biases->real(c), most = least;
      if (std::abs(least) <= room) continue;
      const double zero = zeros != nullptr ? zeros->real(c % zeros->size()) : 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double weight = weights->real(is_conv_ ? c * depth + k : k * channels + c) - zero;
        least += std::min(weight * lowest, weight * (lowest + UINT8_MAX));
        most += std::max(weight * lowest, weight * (lowest + UINT8_MAX));
      }
      if (least < INT32_MIN || most > INT32_MAX) return false;
    }
    return true;
  }

  // The int32s that can join the sums, or kAbsent. Up to `room`, they cannot overflow whatever the weights.
  ValueId integer_bias(ValueId bias, double room) {
    if (bias == kAbsent || node_.real("alpha", 1) != 1 || node_.real("beta", 1) != 1) return kAbsent;
    const Shape shape = graph_.shape(bias);
    if (shape.empty() || count_of(shape) != shape.back()) return kAbsent;
    const auto source = dequantized_along(graph_, bias, std::ssize(shape) - 1);
    if (!source || graph_.type(source->integers) != DType::kInt32) return kAbsent;
    if (is_missing(graph_, source->integers)) return source->integers;
    const std::optional<Range> range = range_of_integers(graph_, source->integers);
    if (!range || !is_all_zeros(graph_, source->zero) ||
        !has_scale_of_sums(graph_, source->scale, x_.scale, w_.scale))
      return kAbsent;
    const bool fits = real(std::max(-range->least, range->most)) <= room ||
                      has_room_in_each_channel(source->integers, room);
    return fits ? source->integers : kAbsent;
  }

  // One element, or one for each channel, in the shape in which it broadcasts to the result.
  ValueId by_channel(ValueId id) {
    const Dim count = count_of(graph_.shape(id));
    return graph_.reshape(id,
                          count == 1 ? Shape() : Shape{count} + Shape(is_conv_ ? shape_.size() - 2 : 0, 1));
  }

  // The second broadcasts to the first.
  ValueId combine(std::string_view op, ValueId a, ValueId b) {
    return graph_.add(op, {a, b}, graph_.type(a), graph_.shape(a));
  }

  ValueId times(ValueId x, double factor) {
    return factor == 1 ? x : combine("Mul", x, graph_.scalar(factor, DType::kFloat32));
  }

  Rewriter& graph_;
  const Operation& node_;
  Shape shape_;
  bool is_conv_;
  QuantizedValue x_;
  QuantizedValue w_;
};

}  // namespace

std::optional<QuantizedValue> dequantized_from(const Rewriter& graph, ValueId real) {
  const Operation* node = graph.maker(real, "DequantizeLinear");
  if (node == nullptr || !holds_bytes(graph.type(node->inputs[0])) || !makes_float32(graph, *node) ||
      count_of(graph.shape(node->inputs[1])) != 1)
    return std::nullopt;
  return QuantizedValue{node->inputs[0], node->inputs[1], node->input(2)};
}

ValueId flipped_zero_point(Rewriter& graph, ValueId zero, ElementType type) {
  const std::optional<double> known = zero == kAbsent ? 0 : graph[zero].scalar();
  if (!known) return graph.add(kFlipSign, {zero}, other_sign(type), graph.shape(zero));
  return graph.scalar(*known + (type == DType::kInt8 ? 128 : -128), other_sign(type));
}

ValueId tidy_integer_product(Rewriter& graph, const Operation& node) {
  const ProductOperand x = tidy_activations(graph, {node.inputs[0], node.input(2)});
  const ProductOperand w = tidy_weights(graph, {node.inputs[1], node.input(3)});
  return integer_sums(graph, node.op, x, w, graph.shape(node.outputs[0]), node.attributes);
}

ValueId product_from_integers(Rewriter& graph, const Operation& node) {
  return DequantizedProduct(graph, node).rewrite();
}

}  // namespace autotune::graph
