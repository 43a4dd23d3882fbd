#include "model/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>

#include "support/arithmetic.h"

namespace autotune::graph {
namespace {

constexpr size_t kMaxPieces = 16;
constexpr double kFarOut = 0x1p40;

double clip(double x, double least, double most) { return std::min(std::max(x, least), most); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double leaky_relu(double x, double alpha) { return x < 0 ? alpha * x : x; }
double hardswish(double x) { return x * clip(x / 6 + 0.5, 0, 1); }
double mish(double x) { return x * std::tanh(softplus(x)); }
double gelu(double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }
double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

// A node's inputs, and then the attributes that its formula lists.
using Arguments = std::array<double, 3>;

struct Formula {
  size_t inputs = 1;
  double (*apply)(const Arguments&) = nullptr;
  std::string_view step;  // the epilogue step that is this node, if any. Its parameters are the attributes
  std::vector<std::string_view> attributes;
};

const Formula* formula_of(const Node& node) {
  using A = const Arguments&;
  static const std::map<std::string, Formula> formulas = {
      {"Add", {2, [](A x) { return x[0] + x[1]; }}},
      {"Sub", {2, [](A x) { return x[0] - x[1]; }}},
      {"Mul", {2, [](A x) { return x[0] * x[1]; }}},
      {"Div", {2, [](A x) { return x[0] / x[1]; }}},
      {"Pow", {2, [](A x) { return std::pow(x[0], x[1]); }}},
      {"Max", {2, [](A x) { return std::max(x[0], x[1]); }}},
      {"Min", {2, [](A x) { return std::min(x[0], x[1]); }}},
      {"Clip", {3, [](A x) { return clip(x[0], x[1], x[2]); }}},
      {"Erf", {1, [](A x) { return std::erf(x[0]); }}},
      {"Log", {1, [](A x) { return std::log(x[0]); }}},
      {"Reciprocal", {1, [](A x) { return 1 / x[0]; }}},
      {"Swish", {1, [](A x) { return x[0] * sigmoid(x[1] * x[0]); }, "", {"alpha"}}},
      {"Relu", {1, [](A x) { return std::max(x[0], 0.0); }, "relu"}},
      {"Sigmoid", {1, [](A x) { return sigmoid(x[0]); }, "sigmoid"}},
      {"Tanh", {1, [](A x) { return std::tanh(x[0]); }, "tanh"}},
      {"Exp", {1, [](A x) { return std::exp(x[0]); }, "exp"}},
      {"Abs", {1, [](A x) { return std::abs(x[0]); }, "abs"}},
      {"Neg", {1, [](A x) { return -x[0]; }, "neg"}},
      {"Softplus", {1, [](A x) { return softplus(x[0]); }, "softplus"}},
      {"Mish", {1, [](A x) { return mish(x[0]); }, "mish"}},
      {"HardSwish", {1, [](A x) { return hardswish(x[0]); }, "hardswish"}},
      {"Gelu", {1, [](A x) { return gelu(x[0]); }, "gelu"}},
      {"LeakyRelu", {1, [](A x) { return leaky_relu(x[0], x[1]); }, "leaky_relu", {"alpha"}}},
      {"Elu", {1, [](A x) { return x[0] < 0 ? x[1] * std::expm1(x[0]) : x[0]; }, "elu", {"alpha"}}},
      {"HardSigmoid",
       {1, [](A x) { return clip(x[1] * x[0] + x[2], 0, 1); }, "hardsigmoid", {"alpha", "beta"}}}};
  static const Formula tanh_form = {1, [](A x) { return gelu_tanh(x[0]); }, "gelu_tanh"};
  if (node.is("Gelu") && node.text("approximate", "none") == "tanh") return &tanh_form;
  const auto found = formulas.find(node.op);
  return node.domain.empty() && found != formulas.end() ? &found->second : nullptr;
}

// A function's values at the sample points.
using Curve = std::vector<double>;

Curve curve_of(const std::function<double(double)>& function) {
  // Dense where activations bend, and sparse from there on. The first and the last are the far ends.
  constexpr int kSteps = 64;
  Curve curve = {function(-kFarOut), function(0)};
  for (int i = 0; i < kSteps; ++i) {
    for (const double x : {(i + 1) / 8.0, 0.001 * std::pow(1.4, i)}) {
      curve.push_back(function(x));
      curve.push_back(function(-x));
    }
  }
  curve.push_back(function(kFarOut));
  return curve;
}

const Curve& sample_points() {
  static const Curve points = curve_of([](double x) { return x; });
  return points;
}

// The greatest error, relative to the result, or where that vanishes to a small argument.
double distance(const Curve& found, const Curve& wanted) {
  double greatest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == wanted[i]) continue;
    const double scale = std::max(std::min(std::abs(sample_points()[i]), 1.0), std::abs(wanted[i]));
    const double error = std::abs(found[i] - wanted[i]) / scale;
    greatest = std::isnan(error) ? kInfinity : std::max(greatest, error);
  }
  return greatest;
}

// A model's constants, such as 1/6, are rounded to its type.
double tolerance_of(ElementType type) {
  if (type == ElementType::kBfloat16) return 1.5e-2;
  return type == ElementType::kFloat16 ? 2e-3 : 2e-5;
}

// Element-wise nodes that depend on one value and on scalars alone.
class Pieces {
 public:
  Pieces(const Dataflow& flow, ValueId x) : flow_(flow), x_(x), curves_({{x, sample_points()}}) {}

  // Takes in the first of the nodes that read the pieces so far. False if that cannot be a piece.
  bool grow(const Claimed& claimed) {
    const Node* next = nullptr;
    for (const auto& [value, curve] : curves_) {
      for (const Node* reader : flow_.readers(value)) {
        if (std::ranges::count(nodes_, reader) == 0 && (next == nullptr || reader < next)) next = reader;
      }
    }
    if (next == nullptr || claimed.contains(next) || !run_together(*next, *flow_.producer(x_))) return false;
    if (next->dynamic || next->output(0) == kAbsent) return false;
    const Value& result = flow_[next->output(0)];
    return result.shape == flow_[x_].shape && result.type == flow_[x_].type && evaluate(*next);
  }

  // Nothing else needs any value but the last.
  bool is_closed() const {
    return std::ranges::all_of(curves_, [&](const auto& entry) {
      return entry.first == nodes_.back()->output(0) || flow_.is_private(entry.first, nodes_);
    });
  }

  const Nodes& nodes() const { return nodes_; }
  const Curve& curve() const { return curves_.at(nodes_.back()->output(0)); }
  // The finite scalars and attributes that the nodes use.
  const Reals& numbers() const { return numbers_; }

 private:
  Curve constant(double number) {
    if (std::isfinite(number)) numbers_.push_back(number);
    return curve_of([number](double) { return number; });
  }

  std::optional<Curve> input_of(const Node& node, size_t position) {
    const ValueId input = node.input(position);
    if (input == kAbsent && node.is("Clip")) return constant(position == 1 ? -kInfinity : kInfinity);
    if (input == kAbsent) return std::nullopt;
    if (curves_.contains(input)) return curves_.at(input);
    const std::optional<double> scalar = flow_[input].scalar();
    return scalar ? std::optional(constant(*scalar)) : std::nullopt;
  }

  bool evaluate(const Node& node) {
    const Formula* formula = formula_of(node);
    if (formula == nullptr || node.inputs.size() > formula->inputs) return false;
    std::vector<Curve> operands;
    for (size_t i = 0; i < formula->inputs; ++i) {
      std::optional<Curve> input = input_of(node, i);
      if (!input) return false;
      operands.push_back(std::move(*input));
    }
    for (const std::string_view attribute : formula->attributes) {
      if (!std::isfinite(node.real(attribute))) return false;
      operands.push_back(constant(node.real(attribute)));
    }
    Curve& result = curves_[node.output(0)];
    for (size_t point = 0; point < sample_points().size(); ++point) {
      Arguments arguments{};
      for (size_t i = 0; i < operands.size(); ++i) arguments.at(i) = operands[i][point];
      result.push_back(formula->apply(arguments));
    }
    nodes_.push_back(&node);
    return true;
  }

  const Dataflow& flow_;
  ValueId x_;
  std::map<ValueId, Curve> curves_;
  Nodes nodes_;
  Reals numbers_;
};

struct Candidate {
  Json::Array steps;
  Curve curve;
};

Candidate candidate(const Json& step, const std::function<double(double)>& function) {
  return {Json::Array(1, step), curve_of(function)};
}

// The clip that has the curve's ends.
Candidate clip_like(const Curve& curve) {
  Json step = Json::object({{"op", "clip"}});
  if (curve.front() > -kFarOut) step.set("min", curve.front());
  if (curve.back() < kFarOut) step.set("max", curve.back());
  const double least = std::max(curve.front(), -kFarOut);
  const double most = std::min(curve.back(), kFarOut);
  return candidate(step, [&](double x) { return clip(x, least, most); });
}

// Where two fit equally well, the first is taken.
std::vector<Candidate> candidates_for(const Pieces& pieces) {
  static const std::vector<Candidate> without_parameters = {
      candidate("relu", [](double x) { return std::max(x, 0.0); }),
      candidate("relu6", [](double x) { return clip(x, 0, 6); }),
      candidate("silu", [](double x) { return x * sigmoid(x); }),
      candidate("sigmoid", sigmoid),
      candidate("hardswish", hardswish),
      candidate("gelu", gelu),
      candidate("gelu_tanh", gelu_tanh),
      candidate("mish", mish)};
  std::vector<Candidate> candidates = without_parameters;
  if (pieces.curve().front() < pieces.curve().back()) candidates.push_back(clip_like(pieces.curve()));
  for (const double a : pieces.numbers()) {
    candidates.push_back(candidate(Json::object({{"op", "leaky_relu"}, {"alpha", a}}),
                                   [a](double x) { return leaky_relu(x, a); }));
    if (a == 0 || a == 1) continue;
    // Swish with a slope, such as "quick GELU".
    candidates.push_back({{affine_step(a, 0), "silu", affine_step(1 / a, 0)},
                          curve_of([a](double x) { return x * sigmoid(a * x); })});
  }
  return candidates;
}

// Empty if there are none.
Json::Array steps_of(const Pieces& pieces, double tolerance) {
  const Node& first = *pieces.nodes().front();
  const Formula& formula = *formula_of(first);
  Json::Array steps;
  if (pieces.nodes().size() == 1 && !formula.step.empty()) {
    steps.push_back(Json::object({{"op", formula.step}}));
    for (const std::string_view name : formula.attributes) steps.back().set(name, first.real(name));
    return steps;
  }
  for (const Candidate& next : candidates_for(pieces)) {
    const double error = distance(pieces.curve(), next.curve);
    if (error >= tolerance) continue;
    tolerance = error;
    steps = next.steps;
  }
  return steps;
}

}  // namespace

std::optional<Activation> activation_after(const Dataflow& flow, ValueId x, const Claimed& claimed) {
  std::optional<Activation> longest;
  Pieces pieces(flow, x);
  while (pieces.nodes().size() < kMaxPieces && pieces.grow(claimed)) {
    if (!pieces.is_closed()) continue;
    Json::Array steps = steps_of(pieces, tolerance_of(flow[x].type));
    if (!steps.empty()) longest = {pieces.nodes(), std::move(steps)};
  }
  return longest;
}

}  // namespace autotune::graph
