#include "model/fusion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/activations.h"

namespace autotune::graph {
namespace {

// A task may have 16 steps, and nothing here adds more than 4 at once.
constexpr size_t kStepsAtOnce = 4;
constexpr size_t kEnoughSteps = 12;

// A node that calculates a * x + b, with constants a and b.
struct Line {
  bool multiplies = false;
  bool adds = false;
  std::optional<std::pair<double, double>> scalars;  // a and b, if they are single numbers and at hand
};

// For Add, Sub, Mul and Div of x and a constant.
std::optional<Line> line_of(const Node& node, bool x_is_first, std::optional<double> constant) {
  const double c = constant.value_or(1);
  Line line;
  if (node.is("Add")) line = {false, true, {{1, c}}};
  if (node.is("Sub")) line = x_is_first ? Line{false, true, {{1, -c}}} : Line{true, true, {{-1, c}}};
  if (node.is("Mul")) line = {true, false, {{c, 0}}};
  if (node.is("Div") && x_is_first) line = {true, false, {{1 / c, 0}}};
  if (!line.scalars) return std::nullopt;
  const auto [a, b] = *line.scalars;
  if (!(std::abs(a) + std::abs(b) <= std::numeric_limits<float>::max())) return std::nullopt;
  if (!constant) line.scalars.reset();
  return line;
}

class Fuser {
 public:
  Fuser(Draft& draft, const Dataflow& flow, const Claimed& claimed)
      : draft_(draft), flow_(flow), claimed_(claimed) {}

  bool take_next() {
    const Node* next = free_reader();
    if (next != nullptr && flow_[next->output(0)].shape == shape() &&
        (take_batch_norm(*next) || take_line(*next) || take_slope(*next) || take_residual(*next))) {
      draft_.cover(*next);
      return true;
    }
    return take_activation() || (next != nullptr && take_through_view(*next));
  }

 private:
  const Shape& shape() const { return flow_.shape(draft_.output); }

  const Node* free_reader() const {
    const Node* next = flow_.sole_reader(draft_.output);
    if (next == nullptr || claimed_.contains(next) || next->dynamic || next->output(0) == kAbsent)
      return nullptr;
    return flow_[next->output(0)].type == flow_[draft_.output].type ? next : nullptr;
  }

  // None, or one.
  Ints channel_axes() const {
    if (draft_.channels == Channels::kNone || shape().empty()) return {};
    return {draft_.channels == Channels::kSecond ? 1 : std::ssize(shape()) - 1};
  }

  void fold(const Node& node, const Line& line) {
    if (line.multiplies) {
      if (!draft_.open_scale) draft_.add_scale({});
      draft_.operands[*draft_.open_scale].folded.push_back(&node);
    }
    if (line.adds && !draft_.open_bias) draft_.add_bias({});
    if (draft_.open_bias) draft_.operands[*draft_.open_bias].folded.push_back(&node);
  }

  bool take_batch_norm(const Node& node) {
    if (!node.is("BatchNormalization") || node.integer("training_mode", 0) != 0) return false;
    if (node.input(0) != draft_.output || channel_axes() != Ints{1}) return false;
    for (size_t i = 1; i < 5; ++i) {
      if (!flow_.is_constant_along(node.input(i), {shape()[1]}, {0})) return false;
    }
    fold(node, {.multiplies = true, .adds = true});
    return true;
  }

  bool take_line(const Node& node) {
    const bool x_is_first = node.input(0) == draft_.output;
    const ValueId other = node.input(x_is_first ? 1 : 0);
    const Ints axes = channel_axes();
    if (!flow_.is_constant_along(other, shape(), axes)) return false;
    const std::optional<Line> line = line_of(node, x_is_first, flow_[other].scalar());
    if (!line) return false;
    const bool is_free = (line->multiplies ? draft_.open_scale : draft_.open_bias).has_value();
    // The bias of a single channel is a weight like any other, and must not become part of the key.
    const bool is_lone_bias = !line->multiplies && !axes.empty() && shape()[axes[0]] == 1;
    if (line->scalars && !is_free && !is_lone_bias) {
      draft_.add_step(affine_step(line->scalars->first, line->scalars->second));
      return true;
    }
    if (!axes.empty()) fold(node, *line);
    return !axes.empty();
  }

  bool take_slope(const Node& node) {
    const Ints axes = channel_axes();
    if (!node.is("PRelu") || axes.empty() || !flow_.is_constant_along(node.input(1), shape(), axes))
      return false;
    draft_.add_step("prelu", {node.input(1)});
    return true;
  }

  // The other inputs cannot depend on the group, as this node is the only reader of its result.
  bool take_residual(const Node& node) {
    if (!is_any(node, {"Add", "Sum", "Mul"}) || node.inputs.size() > kStepsAtOnce + 1) return false;
    if (std::ranges::count(node.inputs, draft_.output) != 1) return false;
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || flow_[input].shape != shape()) return false;
    }
    for (const ValueId input : node.inputs) {
      if (input != draft_.output) draft_.add_step(node.is("Mul") ? "mul" : "add", {input});
    }
    return true;
  }

  bool take_activation() {
    const std::optional<Activation> activation = activation_after(flow_, draft_.output, claimed_);
    if (!activation) return false;
    for (const Json& step : activation->steps) draft_.add_step(step);
    for (const Node* node : activation->nodes) draft_.cover(*node);
    return true;
  }

  // A dense layer is often a product of matrices, a view that restores the batch, and only then the bias.
  bool take_through_view(const Node& view) {
    const std::optional<Shape>& viewed = flow_[view.output(0)].shape;
    if (draft_.channels != Channels::kLast || !is_view(view) || is_view(*draft_.nodes.back())) return false;
    if (!viewed || viewed->empty() || shape().empty() || viewed->back() != shape().back()) return false;
    Draft beyond = draft_;
    beyond.cover(view);
    if (!Fuser(beyond, flow_, claimed_).take_next()) return false;
    draft_ = std::move(beyond);
    return true;
  }

  Draft& draft_;
  const Dataflow& flow_;
  const Claimed& claimed_;
};

}  // namespace

void fuse_followers(Draft& draft, const Dataflow& flow, const Claimed& claimed) {
  Fuser fuser(draft, flow, claimed);
  while (draft.epilogue.size() <= kEnoughSteps && fuser.take_next()) {
  }
}

}  // namespace autotune::graph
