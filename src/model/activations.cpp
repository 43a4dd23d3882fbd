#include "model/activations.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "model/patterns.h"
#include "ops/epilogue.h"
#include "support/arithmetic.h"

namespace autotune::graph {
namespace {

constexpr size_t kMaxPieces = 16;
constexpr double kLargestFloat = std::numeric_limits<float>::max();

// The nodes after `x` that read only it, scalars and each other's results.
class Pieces {
 public:
  Pieces(const Dataflow& flow, ValueId x) : flow_(flow), values_({x}) {}

  // Takes in the first of the nodes that read the pieces so far. False if that cannot be a piece.
  bool grow(const Claimed& claimed) {
    const Operation* next = nullptr;
    for (const ValueId value : values_) {
      for (const Operation* reader : flow_.readers(value)) {
        if (std::ranges::count(nodes_, reader) == 0 && (next == nullptr || reader < next)) next = reader;
      }
    }
    const ValueId x = values_.front();
    if (next == nullptr || claimed.contains(next) || !run_together(*next, *flow_.producer(x))) return false;
    if (next->dynamic || next->outputs.size() != 1) return false;
    const Value& result = flow_[next->output(0)];
    if (result.shape != flow_[x].shape || result.type != flow_[x].type) return false;
    for (const ValueId input : next->inputs) {
      if (input != kAbsent && std::ranges::count(values_, input) == 0 && !flow_[input].scalar()) return false;
    }
    nodes_.push_back(next);
    values_.push_back(next->output(0));
    return true;
  }

  // Nothing else needs any value but the last.
  bool is_closed() const {
    return std::all_of(values_.begin(), values_.end() - 1,
                       [&](ValueId value) { return flow_.is_private(value, nodes_); });
  }

  const Nodes& nodes() const { return nodes_; }

 private:
  const Dataflow& flow_;
  std::vector<ValueId> values_;  // `x`, and the nodes' results
  Nodes nodes_;
};

// Empty where nothing is recognised, here and below.
using Steps = Json::Array;

Steps swish_steps(double slope) {
  if (slope == 1) return {"silu"};
  if (!(std::abs(slope) + std::abs(1 / slope) <= kLargestFloat)) return {};
  return {affine_step(slope, 0), "silu", affine_step(1 / slope, 0)};
}

// For an operator that is a step. The step's parameters are its attributes.
Steps steps_of_node(const Operation& node) {
  static const std::map<std::string, std::string_view> names = {{"Relu", "relu"},
                                                                {"Sigmoid", "sigmoid"},
                                                                {"Tanh", "tanh"},
                                                                {"Exp", "exp"},
                                                                {"Abs", "abs"},
                                                                {"Neg", "neg"},
                                                                {"Softplus", "softplus"},
                                                                {"Mish", "mish"},
                                                                {"HardSwish", "hardswish"},
                                                                {"Gelu", "gelu"},
                                                                {"LeakyRelu", "leaky_relu"},
                                                                {"Elu", "elu"},
                                                                {"HardSigmoid", "hardsigmoid"}};
  if (node.is("Swish")) return swish_steps(node.real("alpha"));
  if (node.is("Gelu") && node.text("approximate", "none") == "tanh") return {"gelu_tanh"};
  const auto found = names.find(node.op);
  if (!node.domain.empty() || found == names.end()) return {};
  Json step = Json::object({{"op", found->second}});
  for (const auto& parameter :
       std::ranges::find(epilogue_kinds(), found->second, &EpilogueKind::name)->parameters) {
    if (!std::isfinite(node.real(parameter.name))) return {};
    step.set(parameter.name, node.real(parameter.name));
  }
  return Steps(1, step);
}

Steps clip_steps(double least, double most) {
  if (!(least < most) || least > kLargestFloat || most < -kLargestFloat) return {};
  if (least == 0 && most >= kLargestFloat) return {"relu"};
  if (least == 0 && most == 6) return {"relu6"};
  Json step = Json::object({{"op", "clip"}});
  if (least > -kLargestFloat) step.set("min", least);
  if (most < kLargestFloat) step.set("max", most);
  return Steps(1, step);
}

// For a chain of Clip, Relu, Max and Min.
Steps steps_of_bounds(const Dataflow& flow, ValueId x, const Nodes& nodes) {
  double least = -kInfinity;
  double most = kInfinity;
  for (const Operation* node : nodes) {
    if (std::ranges::count(node->inputs, x) != 1) return {};
    const auto bound = [&](size_t position, double fallback) {
      return node->input(position) == kAbsent ? fallback : flow[node->input(position)].scalar().value_or(NAN);
    };
    const size_t other = node->input(0) == x ? 1 : 0;
    double low = -kInfinity;
    double high = kInfinity;
    if (node->is("Relu")) {
      low = 0;
    } else if (node->is("Clip") && other == 1) {
      low = bound(1, low);
      high = bound(2, high);
    } else if (is_any(*node, {"Max", "Min"}) && node->inputs.size() == 2) {
      (node->is("Max") ? low : high) = bound(other, 0);
    } else {
      return {};
    }
    if (!(low < high)) return {};
    least = std::max(least, low);
    most = std::min(most, high);
    x = node->output(0);
  }
  return clip_steps(least, most);
}

// A spelling of an activation of "x". It may have a scalar "a".
struct ActivationForm {
  Pattern pattern;
  Steps (*steps)(double a) = nullptr;
};

std::vector<ActivationForm> activation_forms() {
  using namespace pattern;
  const Pattern x = named("x");
  const Pattern a = named("a");
  const Pattern half = number(0.5);
  const Pattern sixth = number(1.0 / 6);
  const auto plus = [](const Pattern& of, double term) { return op("Add", {of, number(term)}); };
  const auto from_zero_to = [](const Pattern& of, double most) {
    const Pattern positive = either({op("Relu", {of}), op("Max", {of, number(0)})});
    return either({op("Clip", {of, number(0), number(most)}), op("Min", {positive, number(most)})});
  };

  const Pattern denominator = plus(op("Exp", {either({op("Neg", {x}), product({x, number(-1)})})}), 1);
  const Pattern sigmoid = either({op("Reciprocal", {denominator}), op("Div", {number(1), denominator})});
  const Pattern softplus = either({op("Softplus", {x}), op("Log", {plus(op("Exp", {x}), 1)})});
  const Pattern root_half = number(std::numbers::sqrt2 / 2);
  const Pattern cubic = number(0.044715);
  const Pattern root_two_over_pi = number(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const Pattern cubic_term = either({product({op("Pow", {x, number(3)}), cubic}), product({x, x, x, cubic})});
  const Pattern square_term = either({product({op("Pow", {x, number(2)}), cubic}), product({x, x, cubic})});
  const Pattern polynomial = either({product({root_two_over_pi, op("Add", {x, cubic_term})}),
                                     product({root_two_over_pi, x, plus(square_term, 1)})});
  const auto gated = [&](const Pattern& curve) {
    return either({product({x, half, plus(curve, 1)}), product({x, plus(product({curve, half}), 0.5)})});
  };
  return {
      {sigmoid, [](double) { return Steps{"sigmoid"}; }},
      {either({op("Mul", {x, either({op("Sigmoid", {x}), sigmoid})}), op("Div", {x, denominator})}),
       [](double) { return swish_steps(1); }},
      {op("Mul", {x, op("Sigmoid", {op("Mul", {x, a})})}), swish_steps},
      {op("Mul", {x, op("Tanh", {softplus})}), [](double) { return Steps{"mish"}; }},
      {either({product({x, sixth, from_zero_to(plus(x, 3), 6)}),
               op("Mul", {x, from_zero_to(plus(product({x, sixth}), 0.5), 1)}),
               op("Mul", {x, from_zero_to(product({plus(x, 3), sixth}), 1)})}),
       [](double) { return Steps{"hardswish"}; }},
      {gated(op("Erf", {product({x, root_half})})), [](double) { return Steps{"gelu"}; }},
      {gated(op("Tanh", {polynomial})), [](double) { return Steps{"gelu_tanh"}; }},
      {op("Max", {x, op("Mul", {x, a})}),
       [](double slope) {
         if (slope == 0) return Steps{"relu"};
         return std::isfinite(slope) && slope < 1
                    ? Steps(1, Json::object({{"op", "leaky_relu"}, {"alpha", slope}}))
                    : Steps();
       }},
      {op("Sub", {op("Relu", {x}), op("Relu", {op("Sub", {x, a})})}),
       [](double most) { return clip_steps(0, most); }},
  };
}

// The form that PyTorch exports. Its constants are attributes, so no pattern sees them.
bool is_hard_sigmoid_gate(ValueId x, const Nodes& nodes) {
  if (nodes.size() != 2 || !nodes[0]->is("HardSigmoid") || !nodes[1]->is("Mul")) return false;
  return std::ranges::count(nodes[1]->inputs, x) == 1 &&
         std::ranges::count(nodes[1]->inputs, nodes[0]->output(0)) == 1 &&
         is_spelling_of(nodes[0]->real("alpha"), 1.0 / 6) && nodes[0]->real("beta") == 0.5;
}

Steps steps_of(const Dataflow& flow, ValueId x, const Nodes& nodes) {
  if (Steps steps = nodes.size() == 1 ? steps_of_node(*nodes[0]) : Steps(); !steps.empty()) return steps;
  if (Steps steps = steps_of_bounds(flow, x, nodes); !steps.empty()) return steps;
  if (is_hard_sigmoid_gate(x, nodes)) return {"hardswish"};
  static const std::vector<ActivationForm> forms = activation_forms();
  for (const ActivationForm& form : forms) {
    for (const PatternMatch& match : matches(flow, form.pattern, nodes.back()->output(0), {{{"x", x}}})) {
      const std::optional<double> a = match["a"] != kAbsent ? flow[match["a"]].scalar() : 0;
      if (a && match.nodes.size() == nodes.size()) return form.steps(*a);
    }
  }
  return {};
}

}  // namespace

std::optional<Activation> activation_after(const Dataflow& flow, ValueId x, const Claimed& claimed) {
  std::optional<Activation> longest;
  Pieces pieces(flow, x);
  while (pieces.nodes().size() < kMaxPieces && pieces.grow(claimed)) {
    if (!pieces.is_closed()) continue;
    Steps steps = steps_of(flow, x, pieces.nodes());
    if (!steps.empty()) longest = {pieces.nodes(), std::move(steps)};
  }
  return longest;
}

}  // namespace autotune::graph
