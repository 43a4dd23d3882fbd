// Arithmetic, comparisons, logic and casts, element by element.

#include "onnx/narrow_types.h"
#include "onnx/pointwise.h"
#include "ops/power.h"

namespace autotune::graph {
namespace {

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

Expr is_infinite(const Operands& x, const Operation& node) {
  const auto is = [&](std::string_view attribute, double infinity) {
    return all_of({Expr::boolean(node.integer(attribute, 1) != 0), equal(x[0], infinity)});
  };
  return any_of({is("detect_negative", -kInfinity), is("detect_positive", kInfinity)});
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

Expr truncated_remainder(const Expr& a, const Expr& b) {
  return is_float(a->dtype()) ? fmod(a, b) : a - a / b * b;
}

// It has the divisor's sign, even if it is zero.
Expr floored_remainder(const Expr& a, const Expr& b) {
  const Expr rest = truncated_remainder(a, b);
  const Expr is_opposite = select(less(b, 0), less(0, rest), less(rest, 0));
  const Expr zero = constant(0, a->dtype());
  return select(equal(rest, 0), select(less(b, 0), -zero, zero), select(is_opposite, rest + b, rest));
}

void define_mod(const Definition& op) {
  if (is_integer(op.dtype())) forbid_zero_divisor(op);
  op.yield(combined(op, op.node.integer("fmod", 0) != 0 ? truncated_remainder : floored_remainder));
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

void define_cast(const Definition& op) {
  const ElementType type = op.graph[op.node.outputs[0]].type;
  if (type.narrow() == nullptr) return op.yield(op.input(0));
  op.yield([x = op.input(0), type, saturate = op.node.integer("saturate", 1) != 0,
            mode = op.node.text("round_mode", "up")](const Indices& i) {
    return cast_to(x->at(i), type, {saturate, mode});
  });
}

// The flattener has removed those that are known not to train.
void infer_dropout(Inference& op) {
  same_shape(op);
  op.yield(op.shape(0), DType::kBool);
}

// What is random is an error, so what is left keeps every element.
void define_dropout(const Definition& op) {
  const FieldPtr ratio = op.optional_input(1), trains = op.input(2);
  require(trains->elements() == 1 && (ratio == nullptr || ratio->elements() == 1),
          "its ratio or its training mode is not a single element");
  const Expr drops = ratio != nullptr ? differ(ratio->only_element(), 0) : Expr::boolean(true);
  op.forbid(
      trains, [&](const Expr& mode) { return all_of({cast(mode, DType::kBool), drops}); },
      "it is in training mode with a ratio other than 0, and random operators are not covered");
  op.yield(op.input(0));
  op.yield([](const Indices&) { return Expr::boolean(true); }, 1);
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

OperatorRows elementwise_operators() {
  using enum Takes;
  using X = const Expr&;
  return {
      function("Abs", Function::kAbs, kNumbers),
      function("Floor", Function::kFloor),
      function("Ceil", Function::kCeil),
      function("Sqrt", Function::kSqrt),
      function("Exp", Function::kExp),
      function("Log", Function::kLog),
      function("Expm1", Function::kExpm1),
      function("Log1p", Function::kLog1p),
      unary("Erf", kNumbers, error_function),
      unary("Sign", kNumbers, sign_of),
      unary("Round", kFloats, rounded),
      unary("Reciprocal", kFloats, [](X x) { return 1.0 / x; }),
      unary("Not", kBools, logical_not),
      unary(
          "IsNaN", kFloats, [](X x) { return differ(x, x); }, DType::kBool),
      {"IsInf", "detect_negative detect_positive", infer_fixed(1, DType::kBool), pointwise(is_infinite),
       kFloats},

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
      {"Cast", "round_mode=up|down|nearest saturate to", infer_cast, define_cast},

      {.op = "Dropout",
       .attributes = "seed",
       .infer = infer_dropout,
       .define = define_dropout,
       .takes = kFloats,
       .random = true},
      random_operator("Bernoulli", "dtype seed", infer_like),
      random_operator("RandomNormalLike", "dtype mean scale seed", infer_like),
      random_operator("RandomUniformLike", "dtype high low seed", infer_like),
      random_operator("RandomNormal", "dtype mean scale seed shape", infer_random),
      random_operator("RandomUniform", "dtype high low seed shape", infer_random),
      random_operator("Multinomial", "dtype sample_size seed", infer_multinomial),
  };
}

}  // namespace autotune::graph
