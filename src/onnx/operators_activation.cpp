// Activations. Those that can end a task take their arithmetic from its epilogue.

#include <algorithm>
#include <cmath>

#include "onnx/open_extents.h"
#include "onnx/pointwise.h"
#include "ops/epilogue.h"

namespace autotune::graph {
namespace {

// Its attributes are floats with these defaults.
OperatorRow with_defaults(std::string_view name, const std::vector<EpilogueKind::Parameter>& parameters,
                          OperatorRow::Define definition, Takes takes = Takes::kFloats,
                          const OperatorRow::Infer& infer_shape = infer_fixed(1)) {
  std::string attributes;
  for (const auto& parameter : parameters) attributes += fmt::format("{} ", parameter.name);
  const auto infer = [parameters, infer_shape](Inference& op) {
    for (const auto& [attribute, fallback] : parameters)
      op.settle_real(std::string(attribute), static_cast<float>(fallback));
    infer_shape(op);
  };
  return {name, attributes, infer, std::move(definition), takes};
}

const EpilogueKind& epilogue_named(std::string_view name) {
  return *std::ranges::find(epilogue_kinds(), name, &EpilogueKind::name);
}

Expr apply_epilogue(std::string_view name, const Operands& x, const Operation& node) {
  const EpilogueKind& kind = epilogue_named(name);
  Operands arguments(x.begin() + 1, x.end());
  for (const auto& parameter : kind.parameters) arguments.emplace_back(node.real(parameter.name));
  return kind.apply(x[0], arguments);
}

OperatorRow::Define as_epilogue(std::string_view step) {
  return pointwise(
      [step](const Operands& x, const Operation& node) { return apply_epilogue(step, x, node); });
}

// It has the arithmetic and the attributes of the step that ends a task.
OperatorRow activation(std::string_view name, std::string_view step, Takes takes = Takes::kFloats) {
  return with_defaults(name, epilogue_named(step).parameters, as_epilogue(step), takes);
}

Expr swish(const Operands& x, const Operation& node) {
  const double alpha = node.real("alpha");
  return alpha == 1 ? apply_epilogue("silu", x, node)
                    : x[0] * apply_epilogue("sigmoid", {alpha * x[0]}, node);
}

OperatorRow::Infer infer_gelu(const OperatorRow::Infer& infer_shape) {
  return [infer_shape](Inference& op) {
    op.settle_text("approximate", "none");
    infer_shape(op);
  };
}

Expr gelu(const Operands& x, const Operation& node) {
  return apply_epilogue(node.text("approximate") == "tanh" ? "gelu_tanh" : "gelu", x, node);
}

void infer_prelu(Inference& op) {
  require_stretches_to(op, op.shape(1), op.shape(0), "its slope does not broadcast to its input");
  infer_fixed(2)(op);
}

Expr selu(const Operands& x, const Operation& node) {
  return node.real("gamma") * apply_epilogue("elu", x, node);
}

Expr celu(const Operands& x, const Operation& node) {
  const double alpha = node.real("alpha");
  return max(x[0], 0.0) + min(alpha * call(Function::kExpm1, x[0] / alpha), 0.0);
}

Expr thresholded_relu(const Operands& x, const Operation& node) {
  return select(less(node.real("alpha"), x[0]), x[0], 0.0);
}

// An integer meets the attributes as a float64, but a whole bias is added to it exactly.
Expr shrink(const Operands& x, const Operation& node) {
  const double bias = node.real("bias"), lambd = node.real("lambd");
  const Expr real = is_float(x[0]->dtype()) ? x[0] : cast(x[0], DType::kFloat64);
  const Expr term = std::trunc(bias) == bias ? x[0] : real;
  const Expr offset = constant(bias, term->dtype());
  return select(less(real, -lambd), term + offset, select(less(lambd, real), term - offset, 0));
}

// Gated units: the activation of the first input, times the second.

void infer_gated(Inference& op) {
  infer_fixed(2)(op);
  op.require_same_shape(
      op.shape(0), op.shape(1),
      fmt::format("its inputs differ in shape: {} and {}", list_text(op.shape(0)), list_text(op.shape(1))));
}

OperatorRow::Define gated(Pointwise gate) {
  return pointwise([gate = std::move(gate)](const Operands& x, const Operation& node) {
    return gate({x[0]}, node) * x[1];
  });
}

// ONNX Runtime's, which add a bias along the last axis first.

void infer_biased(Inference& op) {
  infer_fixed(2)(op);
  op.require_same_shape(op.shape(1), part_of(op.shape(0, 1), op.rank(0) - 1),
                        fmt::format("its bias of the shape {} does not fit {}", list_text(op.shape(1)),
                                    list_text(op.shape(0))));
}

void infer_fast_gelu(Inference& op) { op.node.inputs.size() > 1 ? infer_biased(op) : infer_fixed(1)(op); }

OperatorRow::Define after_bias(std::string_view step) {
  return pointwise([step](const Operands& x, const Operation& node) {
    return apply_epilogue(step, {x.size() > 1 ? x[0] + x[1] : x[0]}, node);
  });
}

}  // namespace

OperatorRows activation_operators() {
  using enum Takes;
  return {
      activation("Neg", "neg", kNumbers),
      activation("Relu", "relu", kNumbers),
      activation("LeakyRelu", "leaky_relu"),
      activation("Elu", "elu"),
      activation("Sigmoid", "sigmoid"),
      activation("HardSigmoid", "hardsigmoid"),
      activation("HardSwish", "hardswish"),
      activation("Softplus", "softplus"),
      activation("Mish", "mish"),
      with_defaults("Swish", {{"alpha", 1}}, pointwise(swish)),
      with_defaults("Celu", {{"alpha", 1}}, pointwise(celu)),
      with_defaults("Selu", {{"alpha", 1.67326319217681884765625}, {"gamma", 1.05070102214813232421875}},
                    pointwise(selu)),
      with_defaults("ThresholdedRelu", {{"alpha", 1}}, pointwise(thresholded_relu)),
      {"Gelu", "approximate=none|tanh", infer_gelu(infer_fixed(1)), pointwise(gelu), kFloats},
      {"PRelu", "", infer_prelu, as_epilogue("prelu"), kNumbers},
      with_defaults("Shrink", {{"bias", 0}, {"lambd", 0.5}}, pointwise(shrink), kNumbers),
      unary("Softsign", kFloats, [](const Expr& x) { return x / (1.0 + call(Function::kAbs, x)); }),
      with_defaults("SwiGLU", {{"alpha", 1}}, gated(swish), kFloats, infer_gated),
      {"GeGLU", "approximate=none|tanh", infer_gelu(infer_gated), gated(gelu), kFloats},

      activation("com.microsoft.Gelu", "gelu"),
      {"com.microsoft.BiasGelu", "", infer_biased, after_bias("gelu"), kFloats},
      {"com.microsoft.FastGelu", "", infer_fast_gelu, after_bias("gelu_tanh"), kFloats},
      with_defaults("com.microsoft.QuickGelu", {{"alpha", 1.702}}, pointwise(swish)),
  };
}

}  // namespace autotune::graph
