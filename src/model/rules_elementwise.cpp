// The operators whose every result is a formula of the inputs at the same place. Truth is 0 or 1, and whole
// numbers are floats like any other.
#include <algorithm>
#include <cmath>

#include "model/rule.h"
#include "ops/epilogue.h"
#include "ops/power.h"
#include "support/error.h"

namespace autotune::model {
namespace {

using graph::ElementType;
using Values = std::vector<Expr>;  // empty where an input is left out
using Formula = std::function<Expr(const Values&, const graph::Node&)>;

// From here on every float is whole.
constexpr int64_t kFirstSparse = 1 << 23;
// What is broadcast this many times over is worked out only once.
constexpr int64_t kReuseThatPays = 4;
// Of one formula. A Sum of more is worked out in several kernels.
constexpr size_t kMostOperands = 32;

Expr magnitude(const Expr& x) { return call(Function::kAbs, x); }
Expr truth(const Expr& condition) { return select(condition, 1.0, 0.0); }

Expr truncated(const Expr& x) {
  return select(less(magnitude(x), static_cast<double>(kFirstSparse)),
                to_index(x, {-kFirstSparse, kFirstSparse}), x);
}
Expr rounded_down(const Expr& x) { return truncated(x) - truth(less(x, truncated(x))); }

// A NaN survives min, and is less than nothing.
Expr at_most(const Expr& a, const Expr& b) {
  const auto is_a_number = [](const Expr& x) { return truth(less(min(x, 1.0), 2.0)); };
  return select(less(b, a), 0.0, is_a_number(a) * is_a_number(b));
}
Expr is_equal(const Expr& a, const Expr& b) { return select(less(a, b), 0.0, at_most(a, b)); }

Expr raised(const Expr& base, const Expr& exponent) {
  const bool is_known = exponent->op == Op::kConstant;
  if (is_known) return power(base, exponent->number);
  const Expr size = call(Function::kExp, exponent * call(Function::kLog, magnitude(base)));
  const Expr parity = magnitude(exponent - 2.0 * truncated(exponent * 0.5));
  const Expr of_negative = select(less(0.0, magnitude(exponent - truncated(exponent))), std::nan(""),
                                  select(less(0.5, parity), -size, size));
  return select(less(0.5, is_equal(exponent, 0.0) + is_equal(base, 1.0)), 1.0,
                select(less(base, 0.0), of_negative, size));
}

Rule pointwise(Formula formula) {
  return [formula = std::move(formula)](const Call& call) {
    for (const FieldPtr& input : call.inputs) {
      if (input != nullptr && input->elements() * kReuseThatPays <= call.results[0]->elements())
        call.builder.store_unless_view(*input);
    }
    const ElementType type = call.graph[call.node.output(0)].type;
    const bool is_whole = !is_real(type) && type != ElementType::kBool;
    call.yield([formula, inputs = call.inputs, &node = call.node, is_whole](const Indices& indices) {
      Values values;
      for (const FieldPtr& input : inputs)
        values.push_back(input != nullptr ? broadcast_at(*input, indices) : Expr());
      const Expr result = formula(values, node);
      if (is_whole && node.is("Pow")) return whole_number(result);
      return is_whole && node.is("Div") ? truncated(result) : result;
    });
  };
}

Rule unary(Expr (*formula)(const Expr&)) {
  return pointwise([formula](const Values& x, const graph::Node&) { return formula(x[0]); });
}

Rule function(Function which) {
  return pointwise([which](const Values& x, const graph::Node&) { return call(which, x[0]); });
}

// Of any number of inputs, from the left.
Rule binary(Expr (*formula)(const Expr&, const Expr&)) {
  const Rule at_once = pointwise([formula](const Values& x, const graph::Node&) {
    Expr result = x[0];
    for (size_t i = 1; i < x.size(); ++i) result = formula(result, x[i]);
    return result;
  });
  return [at_once](const Call& call) {
    std::vector<FieldPtr> operands;
    for (const FieldPtr& input : call.inputs) {
      if (operands.size() == kMostOperands) {
        const auto so_far = std::make_shared<Field>(Field{.shape = call.shape(), .name = call.node.name});
        at_once({call.graph, call.node, call.builder, operands, {so_far}});
        call.builder.store(*so_far);
        operands = {so_far};
      }
      operands.push_back(input);
    }
    at_once({call.graph, call.node, call.builder, operands, call.results});
  };
}

Expr apply_step(std::string_view name, const Values& x, const graph::Node& node) {
  const EpilogueKind& kind = *std::ranges::find(epilogue_kinds(), name, &EpilogueKind::name);
  Values arguments(x.begin() + 1, x.end());
  for (const auto& parameter : kind.parameters)
    arguments.emplace_back(node.real(parameter.name, parameter.fallback));
  return kind.apply(x[0], arguments);
}

// The same arithmetic as where the operator ends a task.
Rule as_epilogue(std::string_view name) {
  return pointwise([name](const Values& x, const graph::Node& node) { return apply_step(name, x, node); });
}

Expr clip(const Values& x, const graph::Node&) {
  const Expr low = x.size() > 1 && x[1] ? max(x[0], x[1]) : x[0];
  return x.size() > 2 && x[2] ? min(low, x[2]) : low;
}

Rule mean_by(Rule sum) {
  return [sum = std::move(sum)](const Call& call) {
    sum(call);
    call.yield([total = call.results[0]->at, count = static_cast<double>(call.inputs.size())](
                   const Indices& indices) { return total(indices) / count; });
  };
}

void cast(const Call& call) {
  const ElementType from = call.graph[call.node.input(0)].type;
  const ElementType to = call.graph[call.node.output(0)].type;
  call.yield([x = call.input(0), from, to](const Indices& indices) {
    Expr value = x->at(indices);
    if (to == ElementType::kBool) return 1.0 - is_equal(value, 0.0);
    if (is_real(to)) return value;
    Expr whole = is_real(from) ? truncated(value) : value;
    if (size_of(to) > 2) return whole;
    const double span = std::exp2(8 * size_of(to));
    const double least = to == ElementType::kUint8 || to == ElementType::kUint16 ? 0 : -span / 2;
    return whole - span * rounded_down((whole - least) / span);
  });
  // Only memory rounds.
  if (call.results[0]->dtype != DType::kFloat32) call.builder.store(*call.results[0]);
}

void batch_norm(const Call& call) {
  if (call.node.integer("training_mode", 0) != 0 || call.results.size() > 1)
    throw InputError("it is in training mode");
  const Line line = line_of_batch_norm(call.node, call.inputs);
  call.builder.store_unless_view(*line.factor);
  call.builder.store_unless_view(*line.term);
  call.yield([x = call.input(0), line](const Indices& indices) {
    Indices own(line.factor->shape.size(), 0);
    for (size_t d = 0; d < own.size() && d + 1 < indices.size(); ++d) own[d] = indices[d + 1];
    return x->at(indices) * line.factor->at(own) + line.term->at(own);
  });
}

}  // namespace

Expr whole_number(const Expr& x) { return truncated(x + min(max(x * 2e-6, -0.5), 0.5)); }

Line line_of_batch_norm(const graph::Node& node, const std::vector<FieldPtr>& inputs) {
  const FieldPtr &scale = inputs.at(1), &bias = inputs.at(2), &mean = inputs.at(3), &variance = inputs.at(4);
  const FieldPtr factor =
      derive({scale, variance}, scale->shape, [=, epsilon = node.real("epsilon")](const Indices& i) {
        return scale->at(i) / call(Function::kSqrt, variance->at(i) + epsilon);
      });
  const FieldPtr term = derive({bias, mean, factor}, scale->shape,
                               [=](const Indices& i) { return bias->at(i) - mean->at(i) * factor->at(i); });
  factor->dtype = term->dtype = DType::kFloat32;
  return {factor, term};
}

Rules elementwise_rules() {
  using X = const Expr&;
  using All = const Values&;
  using Of = const graph::Node&;
  const Rule sum = binary([](X a, X b) { return a + b; });
  return {
      {"Add", sum},
      {"Sum", sum},
      {"Sub", binary([](X a, X b) { return a - b; })},
      {"Mul", binary([](X a, X b) { return a * b; })},
      {"Div", binary([](X a, X b) { return a / b; })},
      {"Pow", binary(raised)},
      {"Min", binary(min)},
      {"Max", binary(max)},
      {"Mean", mean_by(sum)},
      {"Equal", binary(is_equal)},
      {"Less", binary([](X a, X b) { return truth(less(a, b)); })},
      {"Greater", binary([](X a, X b) { return truth(less(b, a)); })},
      {"LessOrEqual", binary(at_most)},
      {"GreaterOrEqual", binary([](X a, X b) { return at_most(b, a); })},
      {"And", binary(min)},
      {"Or", binary(max)},
      {"Xor", binary([](X a, X b) { return magnitude(a - b); })},
      {"Not", unary([](X x) { return 1.0 - x; })},
      {"Where", pointwise([](All x, Of) { return select(less(0.5, x[0]), x[1], x[2]); })},
      {"Neg", as_epilogue("neg")},
      {"Abs", function(Function::kAbs)},
      {"Sqrt", function(Function::kSqrt)},
      {"Exp", function(Function::kExp)},
      {"Log", function(Function::kLog)},
      {"Tanh", function(Function::kTanh)},
      {"Erf", function(Function::kErf)},
      {"Reciprocal", unary([](X x) { return 1.0 / x; })},
      {"Floor", unary(rounded_down)},
      {"Ceil", unary([](X x) { return -rounded_down(-x); })},
      {"Clip", pointwise(clip)},
      {"Relu", as_epilogue("relu")},
      {"LeakyRelu", as_epilogue("leaky_relu")},
      {"PRelu", as_epilogue("prelu")},
      {"Elu", as_epilogue("elu")},
      {"Sigmoid", as_epilogue("sigmoid")},
      {"HardSigmoid", as_epilogue("hardsigmoid")},
      {"HardSwish", as_epilogue("hardswish")},
      {"Softplus", as_epilogue("softplus")},
      {"Mish", as_epilogue("mish")},
      {"Swish", pointwise([](All x, Of node) {
         return x[0] * apply_step("sigmoid", {node.real("alpha") * x[0]}, node);
       })},
      {"Gelu", pointwise([](All x, Of node) {
         return apply_step(node.text("approximate", "none") == "tanh" ? "gelu_tanh" : "gelu", x, node);
       })},
      {"Cast", cast},
      {"BatchNormalization", batch_norm},
  };
}

}  // namespace autotune::model
