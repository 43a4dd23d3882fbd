#include "model/fusion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/activations.h"
#include "onnx/integer_sums.h"

namespace autotune::graph {
namespace {

// A task may have 16 steps, and nothing here adds more than 4 at once.
constexpr size_t kStepsAtOnce = 4;
constexpr size_t kEnoughSteps = 12;

// A node that calculates a * x + b, with constants a and b.
struct AffineMap {
  bool multiplies = false;
  bool adds = false;
  std::optional<std::pair<double, double>> scalars;  // a and b, if they are single numbers and at hand
};

// For Add, Sub, Mul and Div of x and a constant.
std::optional<AffineMap> affine_map_of(const Operation& node, bool x_is_first,
                                       std::optional<double> constant) {
  const double c = constant.value_or(1);
  AffineMap map;
  if (node.is("Add")) map = {false, true, {{1, c}}};
  if (node.is("Sub")) map = x_is_first ? AffineMap{false, true, {{1, -c}}} : AffineMap{true, true, {{-1, c}}};
  if (node.is("Mul")) map = {true, false, {{c, 0}}};
  if (node.is("Div") && x_is_first) map = {true, false, {{1 / c, 0}}};
  if (!map.scalars) return std::nullopt;
  const auto [a, b] = *map.scalars;
  if (!(std::abs(a) + std::abs(b) <= std::numeric_limits<float>::max())) return std::nullopt;
  if (!constant) map.scalars.reset();
  return map;
}

class Followers {
 public:
  Followers(const Anchor& anchor, const Dataflow& flow, const Claimed& claimed)
      : output(anchor.output),
        epilogue(anchor.epilogue),
        channels_(anchor.channels),
        flow_(&flow),
        claimed_(&claimed) {}

  bool take_next() {
    if (take_quantization() || take_quantized_sum() || take_dequantization() || take_scaled_mean())
      return true;
    if (!is_real(flow()[output].type)) return take_scaling();
    const Operation* next = free_reader();
    if (next != nullptr && flow()[next->output(0)].type != flow()[output].type) return false;
    if (next != nullptr && flow()[next->output(0)].shape == shape() &&
        (take_batch_norm(*next) || take_affine(*next) || take_slope(*next) || take_residual(*next))) {
      cover(*next);
      return true;
    }
    return take_activation() || (next != nullptr && take_through_view(*next));
  }

  Nodes nodes;
  ValueId output;
  EpilogueSpelling epilogue;

 private:
  const Dataflow& flow() const { return *flow_; }
  const Shape& shape() const { return flow().shape(output); }

  void cover(const Operation& node) {
    nodes.push_back(&node);
    output = node.output(0);
  }

  const Operation* free_reader() const {
    const Operation* next = flow().sole_reader(output);
    const bool is_free =
        next != nullptr && !claimed_->contains(next) && !next->dynamic && next->output(0) != kAbsent;
    return is_free ? next : nullptr;
  }

  // Null unless the next node is of this operator, and takes the result first.
  const Operation* free_reader(std::string_view op) const {
    const Operation* next = free_reader();
    return next != nullptr && next->qualified_op() == op && next->input(0) == output ? next : nullptr;
  }

  // None, or one.
  Ints channel_axes() const {
    if (channels_ == Channels::kNone || shape().empty()) return {};
    return {channels_ == Channels::kSecond ? 1 : std::ssize(shape()) - 1};
  }

  void add_per_channel(const AffineMap& map) {
    if (map.multiplies && !epilogue.covers_factor) epilogue.add_scale();
    if (map.adds && !epilogue.covers_term) epilogue.add_bias();
  }

  bool take_batch_norm(const Operation& node) {
    if (!node.is("BatchNormalization") || node.integer("training_mode", 0) != 0) return false;
    if (node.input(0) != output || node.outputs.size() > 1 || channel_axes() != Ints{1}) return false;
    for (size_t i = 1; i < 5; ++i) {
      if (!flow().is_constant_along(node.input(i), {shape()[1]}, {0})) return false;
    }
    add_per_channel({.multiplies = true, .adds = true});
    return true;
  }

  bool take_affine(const Operation& node) {
    const bool x_is_first = node.input(0) == output;
    const ValueId other = node.input(x_is_first ? 1 : 0);
    const Ints axes = channel_axes();
    if (!flow().is_constant_along(other, shape(), axes)) return false;
    const std::optional<AffineMap> map = affine_map_of(node, x_is_first, flow()[other].scalar());
    if (!map) return false;
    const bool is_covered = map->multiplies ? epilogue.covers_factor : epilogue.covers_term;
    // The bias of a single channel is a weight like any other, and must not become part of the key.
    const bool is_lone_bias = !map->multiplies && !axes.empty() && shape()[axes[0]] == 1;
    if (map->scalars && !is_covered && !is_lone_bias) {
      epilogue.add(affine_step(map->scalars->first, map->scalars->second));
      return true;
    }
    if (!axes.empty()) add_per_channel(*map);
    return !axes.empty();
  }

  bool take_slope(const Operation& node) {
    const Ints axes = channel_axes();
    if (!node.is("PRelu") || axes.empty() || !flow().is_constant_along(node.input(1), shape(), axes))
      return false;
    epilogue.add("prelu");
    return true;
  }

  // The other inputs cannot depend on the group, as this node is the only reader of its result.
  bool take_residual(const Operation& node) {
    if (!is_any(node, {"Add", "Sum", "Mul"}) || node.inputs.size() > kStepsAtOnce + 1) return false;
    if (std::ranges::count(node.inputs, output) != 1) return false;
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || flow()[input].shape != shape()) return false;
    }
    for (size_t i = 1; i < node.inputs.size(); ++i) epilogue.add(node.is("Mul") ? "mul" : "add");
    return true;
  }

  bool take_activation() {
    const std::optional<Activation> activation = activation_after(flow(), output, *claimed_);
    if (!activation) return false;
    for (const Json& step : activation->steps) epilogue.add(step);
    for (const Operation* node : activation->nodes) cover(*node);
    return true;
  }

  // Whether it is a node of that operator between float32s and bytes, with one scale.
  bool converts_bytes(const Operation* node, std::string_view op) const {
    if (node == nullptr || !node->is(op) || !flow()[node->input(1)].shape ||
        count_of(flow().shape(node->input(1))) != 1)
      return false;
    const ElementType from = flow()[node->input(0)].type, to = flow()[node->output(0)].type;
    return (from == DType::kFloat32 && holds_bytes(to)) || (holds_bytes(from) && to == DType::kFloat32);
  }

  void add_quantizing_step(std::string_view name) {
    epilogue.add(Json::object({{"op", name}, {"dtype", name_of(flow()[output].type)}}));
  }

  bool take_quantization() {
    const Operation* requantize = free_reader(kRequantize);
    const Operation* next = requantize != nullptr ? requantize : free_reader("QuantizeLinear");
    if (requantize == nullptr && !converts_bytes(next, "QuantizeLinear")) return false;
    cover(*next);
    add_quantizing_step(requantize != nullptr ? "requantize" : "quantize");
    return true;
  }

  // Only with what follows it, since other readers can dequantise the bytes for themselves.
  bool take_dequantization() {
    const Operation* next = free_reader("DequantizeLinear");
    if (!converts_bytes(next, "DequantizeLinear")) return false;
    Followers beyond = *this;
    beyond.cover(*next);
    beyond.epilogue.add("dequantize");
    if (!flow().is_output(beyond.output) && !beyond.take_next()) return false;
    *this = std::move(beyond);
    return true;
  }

  bool take_scaled_mean() {
    const Operation* next = free_reader();
    const bool requantizes = next != nullptr && next == free_reader(kRequantizeMean);
    if (!requantizes && (free_reader(kRescale) == nullptr || next->input(2) == kAbsent)) return false;
    cover(*next);
    epilogue.add("dequantize");
    if (requantizes) add_quantizing_step("quantize");
    return true;
  }

  bool take_quantized_sum() {
    const Operation* add = free_reader();
    if (add == nullptr || add->qualified_op() != kQLinearAdd || !holds_bytes(flow()[output].type))
      return false;
    if ((add->input(0) == output) == (add->input(3) == output) || flow()[add->output(0)].shape != shape())
      return false;
    cover(*add);
    epilogue.add("add_quantized");
    return true;
  }

  // From int32 sums to floats. A scale that each call works out, as for DynamicQuantizeLinear, is one too.
  bool take_scaling() {
    const Operation* rescale = free_reader(kRescale);
    const Operation* next = rescale != nullptr ? rescale : free_reader("Cast");
    if (next == nullptr || flow()[output].type != DType::kInt32 ||
        flow()[next->output(0)].type != DType::kFloat32)
      return false;
    cover(*next);
    const Operation* product = rescale == nullptr ? free_reader() : nullptr;
    const bool is_scaled = product != nullptr && product->is("Mul") &&
                           flow()[product->output(0)].shape == shape() &&
                           std::ranges::count(product->inputs, output) == 1;
    if (is_scaled) cover(*product);
    epilogue.add_scale();
    return true;
  }

  // A dense layer is often a product of matrices, a view that restores the batch, and only then the bias.
  bool take_through_view(const Operation& view) {
    const std::optional<Shape>& viewed = flow()[view.output(0)].shape;
    if (channels_ != Channels::kLast || !is_view(view) || is_view(*flow().producer(output))) return false;
    if (!viewed || viewed->empty() || shape().empty() || viewed->back() != shape().back()) return false;
    Followers beyond = *this;
    beyond.cover(view);
    if (!beyond.take_next()) return false;
    *this = std::move(beyond);
    return true;
  }

  Channels channels_;
  const Dataflow* flow_;
  const Claimed* claimed_;
};

}  // namespace

Json::Array add_followers(Group& group, const Dataflow& flow, const Claimed& claimed) {
  Followers followers(group.anchor, flow, claimed);
  while (followers.epilogue.steps.size() <= kEnoughSteps && followers.take_next()) {
  }
  group.followers = std::move(followers.nodes);
  group.output = followers.output;
  return std::move(followers.epilogue.steps);
}

}  // namespace autotune::graph
