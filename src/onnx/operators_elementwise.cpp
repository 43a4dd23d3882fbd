// Operators whose every output element comes from the inputs' elements at the same place.

#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "ops/epilogue.h"
#include "ops/power.h"

namespace autotune::graph {
namespace {

using Operands = std::vector<Expr>;  // empty where an input is left out
using Pointwise = std::function<Expr(const Operands&, const Operation&)>;
using Unary = std::function<Expr(const Expr&)>;
using Binary = Expr (*)(const Expr&, const Expr&);

// What is broadcast this many times over is worked out only once.
constexpr int64_t kReuseThatPays = 4;
// Of one formula. A Sum of more is worked out in several kernels.
constexpr size_t kMostOperands = 32;

// Inference.

void infer_broadcast(Inference& op, std::optional<ElementType> type = {}) {
  Dims shape = op.shape(0);
  for (size_t i = 1; i < op.node.inputs.size(); ++i) shape = broadcast(shape, op.shape(i));
  op.yield(shape, type);
}

void infer_variadic(Inference& op) { infer_broadcast(op); }

OperatorRow::Infer infer_fixed(size_t inputs, std::optional<ElementType> type = {}) {
  return [=](Inference& op) {
    require(op.node.inputs.size() == inputs, "it has {} inputs instead of {}", op.node.inputs.size(), inputs);
    infer_broadcast(op, type);
  };
}

// Definitions.

Field::Element formula_of(const Definition& op, Pointwise formula, const std::vector<FieldPtr>& inputs) {
  for (const FieldPtr& input : inputs) {
    if (input != nullptr && input->elements() * kReuseThatPays <= op.results[0]->elements())
      op.store.store_unless_view(*input);
  }
  return [formula = std::move(formula), inputs, &node = op.node](const Indices& indices) {
    Operands values;
    for (const FieldPtr& input : inputs)
      values.push_back(input != nullptr ? broadcast_at(*input, indices) : Expr());
    return formula(values, node);
  };
}

OperatorRow::Define pointwise(Pointwise formula) {
  return [formula = std::move(formula)](const Definition& op) {
    op.require_one_type();
    op.yield(formula_of(op, formula, op.inputs));
  };
}

// Of any number of inputs, from the left.
Field::Element combined(const Definition& op, Binary formula) {
  op.require_one_type();
  const Pointwise chain = [formula](const Operands& x, const Operation&) {
    Expr result = x[0];
    for (size_t i = 1; i < x.size(); ++i) result = formula(result, x[i]);
    return result;
  };
  std::vector<FieldPtr> operands;
  for (const FieldPtr& input : op.inputs) {
    if (operands.size() == kMostOperands) {
      operands = {std::make_shared<Field>(
          Field{op.shape(), formula_of(op, chain, operands), op.node.name, arithmetic_type(op.dtype())})};
      op.store.store(*operands[0]);
    }
    operands.push_back(input);
  }
  return formula_of(op, chain, operands);
}

// Whole rows.

OperatorRow unary(std::string_view name, Takes takes, Unary formula, std::optional<ElementType> type = {}) {
  return {name, "", infer_fixed(1, type),
          pointwise(
              [formula = std::move(formula)](const Operands& x, const Operation&) { return formula(x[0]); }),
          takes};
}

OperatorRow function(std::string_view name, Function which, Takes takes = Takes::kFloats) {
  return unary(name, takes, [which](const Expr& x) { return call(which, x); });
}

OperatorRow variadic(std::string_view name, Takes takes, Binary formula) {
  return {name, "", infer_variadic, [formula](const Definition& op) { op.yield(combined(op, formula)); },
          takes};
}

OperatorRow binary(std::string_view name, Takes takes, Binary formula, std::optional<ElementType> type = {}) {
  OperatorRow row = variadic(name, takes, formula);
  row.infer = infer_fixed(2, type);
  return row;
}

// Its attributes are floats with these defaults.
OperatorRow with_defaults(std::string_view name, const std::vector<EpilogueKind::Parameter>& parameters,
                          OperatorRow::Define definition = {}, Takes takes = Takes::kFloats) {
  std::string attributes;
  for (const auto& parameter : parameters) attributes += fmt::format("{} ", parameter.name);
  const auto infer = [parameters](Inference& op) {
    for (const auto& [attribute, fallback] : parameters)
      op.settle_real(std::string(attribute), static_cast<float>(fallback));
    infer_fixed(1)(op);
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

// For functions that the IR lacks, of constants only. `formula` takes an element of each input.
void tabulate(const Definition& op, const std::function<double(const Reals&)>& formula) {
  constexpr double kOperationsPerElement = 100;
  const int64_t count = op.results[0]->elements();
  op.store.charge(op.node.name, kOperationsPerElement * static_cast<double>(count));
  std::vector<LiteralPtr> inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    require(op.graph[op.node.input(i)].data != nullptr, "it is covered only for constants of {}",
            name_of(op.dtype()));
    inputs.push_back(op.data(i));
  }
  Reals values(count);
  Reals operands(inputs.size());
  for (int64_t at = 0; at < count; ++at) {
    const Ints position = position_of(at, op.shape());
    for (size_t i = 0; i < inputs.size(); ++i)
      operands[i] = inputs[i]->real(offset_of(position, inputs[i]->shape()));
    values[at] = formula(operands);
  }
  op.yield(
      op.store.table(op.node.name, op.shape(), Literal::of_reals(values, op.shape(), op.dtype()).elements()));
}

OperatorRow of_constants(std::string_view name, double (*formula)(double)) {
  const auto definition = [formula](const Definition& op) {
    tabulate(op, [&](const Reals& x) { return formula(x[0]); });
  };
  return {name, "", infer_fixed(1), definition, Takes::kFloats, {0}};
}

// Single operators.

Expr plus(const Expr& a, const Expr& b) { return a + b; }
Expr differ(const Expr& a, const Expr& b) { return logical_not(equal(a, b)); }

Expr sign_of(const Expr& x) {
  const Expr one = constant(1, x->dtype());
  return select(less(0, x), one, select(less(x, 0), -one, x));
}

// Old opsets allow integers.
Expr error_function(const Expr& x) {
  return call(Function::kErf, is_float(x->dtype()) ? x : cast(x, DType::kFloat64));
}

void define_mean(const Definition& op) {
  op.yield([total = combined(op, plus), count = std::ssize(op.inputs)](const Indices& i) {
    return total(i) / count;
  });
}

void forbid_zero_divisor(const Definition& op) {
  op.store.store_unless_view(*op.input(1));
  op.forbid(op.input(1), [](const Expr& x) { return equal(x, 0); }, "it divides an integer by zero");
}

void define_div(const Definition& op) {
  if (is_integer(op.dtype())) forbid_zero_divisor(op);
  op.yield(combined(op, [](const Expr& a, const Expr& b) { return a / b; }));
}

Expr truncated_remainder(const Expr& a, const Expr& b) { return a - a / b * b; }

Expr floored_remainder(const Expr& a, const Expr& b) {
  const Expr rest = truncated_remainder(a, b);
  return select(all_of({differ(rest, 0), select(less(b, 0), less(0, rest), less(rest, 0))}), rest + b, rest);
}

void define_mod(const Definition& op) {
  const bool truncates = op.node.integer("fmod", 0) != 0;
  if (is_integer(op.dtype())) {
    forbid_zero_divisor(op);
    return op.yield(combined(op, truncates ? truncated_remainder : floored_remainder));
  }
  tabulate(op, [truncates](const Reals& x) {
    const double rest = std::fmod(x[0], x[1]);
    if (truncates) return rest;
    return rest == 0 ? std::copysign(0.0, x[1]) : (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
  });
}

// A whole exponent is multiplied out. Otherwise the power is rounded towards zero, so one that is whole, such
// as 9^0.5, must not fall short by the last bits of its float64.
Expr integer_to_real_power(const Expr& base, const Expr& exponent) {
  const Expr real = power(cast(base, DType::kFloat64), exponent);
  const Expr is_whole =
      less(call(Function::kAbs, real - rounded(real)), call(Function::kAbs, real) * 0x1p-49);
  return select(all_of({equal(call(Function::kFloor, exponent), exponent), at_least(exponent, 0)}),
                power(cast(base, DType::kInt64), cast(exponent, DType::kInt64)),
                cast(select(is_whole, rounded(real), real), DType::kInt64));
}

// The two may differ in type.
Expr raised(const Operands& x, const Operation&) {
  const Expr &base = x[0], &exponent = x[1];
  if (base->dtype() == exponent->dtype()) return power(base, exponent);
  if (!is_float(base->dtype())) {
    if (is_float(exponent->dtype())) return integer_to_real_power(base, cast(exponent, DType::kFloat64));
    return power(cast(base, DType::kInt64), cast(exponent, DType::kInt64));
  }
  const Expr narrow = cast(exponent, base->dtype());
  if (is_true(equal(cast(narrow, exponent->dtype()), exponent))) return power(base, narrow);
  return power(cast(base, DType::kFloat64), cast(exponent, DType::kFloat64));
}

void define_where(const Definition& op) {
  op.require_one_type(1);
  op.yield_moved(formula_of(
      op, [](const Operands& x, const Operation&) { return select(x[0], x[1], x[2]); }, op.inputs));
}

void define_clip(const Definition& op) {
  op.require_one_type();
  const FieldPtr least = op.optional_input(1), most = op.optional_input(2);
  for (const FieldPtr& bound : {least, most})
    require(bound == nullptr || bound->elements() == 1, "a bound is not a single element");
  op.yield_moved([x = op.input(0), least, most](const Indices& i) {
    const Expr low = least != nullptr ? max(x->at(i), least->only_element()) : x->at(i);
    return most != nullptr ? min(low, most->only_element()) : low;
  });
}

void infer_cast(Inference& op) { op.yield(op.shape(0), ElementType::numbered(op.node.integer("to"))); }

Expr swish(const Operands& x, const Operation& node) {
  const double alpha = node.real("alpha");
  return alpha == 1 ? apply_epilogue("silu", x, node)
                    : x[0] * apply_epilogue("sigmoid", {alpha * x[0]}, node);
}

void infer_gelu(Inference& op) {
  op.settle_text("approximate", "none");
  infer_fixed(1)(op);
}

Expr gelu(const Operands& x, const Operation& node) {
  return apply_epilogue(node.text("approximate") == "tanh" ? "gelu_tanh" : "gelu", x, node);
}

void infer_prelu(Inference& op) {
  require(broadcast(op.shape(0), op.shape(1)) == op.shape(0), "its slope is larger than its input");
  infer_fixed(2)(op);
}

void infer_quantize(Inference& op) {
  op.yield(op.shape(0), op.has(2) ? op.type(2) : op.type_named("output_dtype", DType::kUInt8));
}

void infer_dequantize(Inference& op) { op.yield(op.shape(0), op.type_named("output_dtype", op.type(1))); }

void infer_dynamic_quantize(Inference& op) {
  op.yield(op.shape(0), DType::kUInt8);
  op.yield({}, DType::kFloat32);
  op.yield({}, DType::kUInt8);
}

// In training mode.
void infer_dropout(Inference& op) {
  same_shape(op);
  op.yield(op.shape(0), DType::kBool);
}

void infer_like(Inference& op) { op.yield(op.shape(0), op.type_named("dtype", op.type(0))); }
void infer_random(Inference& op) {
  op.yield(dims_of(op.node.ints("shape")), op.type_named("dtype", DType::kFloat32));
}

void infer_multinomial(Inference& op) {
  op.yield({op.shape(0, 2, 2)[0], op.node.integer("sample_size", 1)}, op.type_named("dtype", DType::kInt32));
}

OperatorRow random_operator(std::string_view name, std::string attributes, OperatorRow::Infer infer) {
  return {.op = name, .attributes = std::move(attributes), .infer = std::move(infer), .random = true};
}

}  // namespace

Expr rounded(const Expr& x) {
  const Expr below = call(Function::kFloor, x);
  const Expr is_odd = less(call(Function::kFloor, below * 0.5), below * 0.5);
  return select(select(is_odd, at_least(x - below, 0.5), less(0.5, x - below)), call(Function::kCeil, x),
                below);
}

OperatorRows elementwise_operators() {
  using enum Takes;
  using X = const Expr&;
  OperatorRows rows = {
      function("Abs", Function::kAbs, kNumbers),
      function("Floor", Function::kFloor),
      function("Ceil", Function::kCeil),
      function("Sqrt", Function::kSqrt),
      function("Exp", Function::kExp),
      function("Log", Function::kLog),
      function("Tanh", Function::kTanh),
      unary("Erf", kNumbers, error_function),
      unary("Sign", kNumbers, sign_of),
      unary("Round", kFloats, rounded),
      unary("Reciprocal", kFloats, [](X x) { return 1.0 / x; }),
      unary("Not", kBools, logical_not),
      unary(
          "IsNaN", kFloats, [](X x) { return differ(x, x); }, DType::kBool),
      {"IsInf", "detect_negative detect_positive", infer_fixed(1, DType::kBool)},
      of_constants("Sin", std::sin),
      of_constants("Cos", std::cos),

      binary("Add", kNumbers, plus),
      binary("Sub", kNumbers, [](X a, X b) { return a - b; }),
      binary("Mul", kNumbers, [](X a, X b) { return a * b; }),
      {"Div", "", infer_fixed(2), define_div, kNumbers},
      {"Mod", "fmod=0|1", infer_fixed(2), define_mod, kNumbers},
      {"Pow", "", infer_fixed(2), [](const Definition& op) { op.yield(formula_of(op, raised, op.inputs)); },
       kNumbers},
      variadic("Sum", kNumbers, plus),
      variadic("Min", kNumbers, min),
      variadic("Max", kNumbers, max),
      {"Mean", "", infer_variadic, define_mean, kFloats},
      binary("Equal", kAny, equal, DType::kBool),
      binary("Less", kNumbers, less, DType::kBool),
      binary(
          "Greater", kNumbers, [](X a, X b) { return less(b, a); }, DType::kBool),
      binary(
          "LessOrEqual", kNumbers, [](X a, X b) { return at_least(b, a); }, DType::kBool),
      binary("GreaterOrEqual", kNumbers, at_least, DType::kBool),
      binary("And", kBools, [](X a, X b) { return all_of({a, b}); }),
      binary("Or", kBools, [](X a, X b) { return any_of({a, b}); }),
      binary("Xor", kBools, differ),
      {"Where", "", [](Inference& op) { infer_fixed(3, op.type(1))(op); }, define_where, kBools},
      {"Clip", "", same_shape, define_clip, kNumbers},
      {"Cast", "round_mode=up|down|nearest saturate to", infer_cast,
       [](const Definition& op) { op.yield(op.input(0)); }},
      {"BitCast", "to", infer_cast},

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
      with_defaults("Celu", {{"alpha", 1}}),
      with_defaults("Selu", {{"alpha", 1.67326319217681884765625}, {"gamma", 1.05070102214813232421875}}),
      with_defaults("ThresholdedRelu", {{"alpha", 1}}),
      {"Gelu", "approximate=none|tanh", infer_gelu, pointwise(gelu), kFloats},
      {"PRelu", "", infer_prelu, as_epilogue("prelu"), kNumbers},
      {"Shrink", "bias lambd", same_shape},
      {"SwiGLU", "alpha", infer_variadic},
      {"GeGLU", "approximate=none|tanh", infer_variadic},
      {"BitShift", "direction=LEFT|RIGHT", infer_variadic},
      {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", same_shape},

      {"QuantizeLinear", "axis block_size output_dtype precision saturate", infer_quantize},
      {"DequantizeLinear", "axis block_size output_dtype", infer_dequantize},
      {"DynamicQuantizeLinear", "", infer_dynamic_quantize},

      {"EyeLike", "dtype k", infer_like},
      random_operator("Dropout", "seed", infer_dropout),
      random_operator("Bernoulli", "dtype seed", infer_like),
      random_operator("RandomNormalLike", "dtype mean scale seed", infer_like),
      random_operator("RandomUniformLike", "dtype high low seed", infer_like),
      random_operator("RandomNormal", "dtype mean scale seed shape", infer_random),
      random_operator("RandomUniform", "dtype high low seed shape", infer_random),
      random_operator("Multinomial", "dtype sample_size seed", infer_multinomial),
  };
  for (const char* name : {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1",
                           "Log1p", "Softsign", "BitwiseNot"}) {
    rows.push_back({name, "", same_shape});
  }
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"})
    rows.push_back({name, "", infer_variadic});
  return rows;
}

}  // namespace autotune::graph
