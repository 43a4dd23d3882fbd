// Operators whose every output element comes from the inputs' elements at the same place.

#include <algorithm>
#include <cmath>

#include "onnx/rule.h"

namespace autotune::graph {
namespace {

using enum ElementType;
using RealFunction = double (*)(double, double);
using IntegerFunction = int64_t (*)(int64_t, int64_t);

Shape broadcast_inputs(const Call& call) {
  Shape shape = call.shape(0);
  for (size_t i = 1; i < call.node.inputs.size(); ++i) shape = broadcast(shape, call.shape(i));
  return shape;
}

int64_t broadcast_offset(int64_t offset, const Tensor& result, const Tensor& input) {
  if (input.size() == result.size()) return offset;
  return input.size() == 1 ? 0 : offset_of(position_of(offset, result.shape()), input.shape());
}

Rule unary(std::string_view op, double (*function)(double), std::optional<ElementType> type = {}) {
  return {op, [type](Call& call) { call.yield(call.shape(0), type); },
          [function](const Call& call, size_t, Tensor& result) {
            for (int64_t i = 0; i < result.size(); ++i) result.set_real(i, function(call.data(0).real(i)));
          }};
}

// Combines the inputs from left to right. Integers have their own function, since a double cannot hold all.
void fold_inputs(const Call& call, RealFunction real, IntegerFunction integer, Tensor& result) {
  const bool exact = integer != nullptr && !is_real(call.type(0));
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t first = broadcast_offset(i, result, call.data(0));
    double real_value = call.data(0).real(first);
    int64_t integer_value = call.data(0).integer(first);
    for (size_t input = 1; input < call.node.inputs.size(); ++input) {
      const Tensor& next = call.data(input);
      const int64_t offset = broadcast_offset(i, result, next);
      if (exact)
        integer_value = integer(integer_value, next.integer(offset));
      else
        real_value = real(real_value, next.real(offset));
    }
    exact ? result.set_integer(i, integer_value) : result.set_real(i, real_value);
  }
}

Rule variadic(std::string_view op, RealFunction real, IntegerFunction integer,
              std::optional<ElementType> type = {}) {
  return {op, [type](Call& call) { call.yield(broadcast_inputs(call), type); },
          [real, integer](const Call& call, size_t, Tensor& result) {
            fold_inputs(call, real, integer, result);
          }};
}

void infer_binary(Call& call, std::optional<ElementType> type = {}) {
  require(call.node.inputs.size() == 2, "it has {} inputs instead of 2", call.node.inputs.size());
  call.yield(broadcast_inputs(call), type);
}

Rule binary(std::string_view op, RealFunction real, IntegerFunction integer,
            std::optional<ElementType> type = {}) {
  return {op, [type](Call& call) { infer_binary(call, type); }, variadic(op, real, integer).fold};
}

// `holds` is a generic lambda, which serves for both kinds of number.
template <typename Predicate>
Rule comparison(std::string_view op, Predicate /*holds*/) {
  return binary(
      op, [](double a, double b) -> double { return Predicate()(a, b); },
      [](int64_t a, int64_t b) -> int64_t { return Predicate()(a, b); }, kBool);
}

// Integers wrap around, as they do when the model runs.
int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
int64_t subtract(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) - b); }
int64_t multiply(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

int64_t divide(int64_t a, int64_t b) {
  require(b != 0, "it divides an integer by zero");
  return b == -1 ? subtract(0, a) : a / b;
}

int64_t truncated_remainder(int64_t a, int64_t b) { return subtract(a, multiply(divide(a, b), b)); }

int64_t floored_remainder(int64_t a, int64_t b) {
  const int64_t remainder = truncated_remainder(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

double floored_real_remainder(double a, double b) {
  const double remainder = std::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

void fold_mod(const Call& call, size_t /*output*/, Tensor& result) {
  if (call.node.integer("fmod", 0) == 0)
    return fold_inputs(call, floored_real_remainder, floored_remainder, result);
  fold_inputs(call, [](double a, double b) { return std::fmod(a, b); }, truncated_remainder, result);
}

void infer_cast(Call& call) { call.yield(call.shape(0), static_cast<ElementType>(call.node.integer("to"))); }

void fold_cast(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) result.copy(i, call.data(0), i);
}

void infer_where(Call& call) {
  call.yield(broadcast(broadcast(call.shape(0), call.shape(1)), call.shape(2)), call.type(1));
}

void fold_where(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) {
    const Tensor& chosen =
        call.data(call.data(0).integer(broadcast_offset(i, result, call.data(0))) != 0 ? 1 : 2);
    result.copy(i, chosen, broadcast_offset(i, result, chosen));
  }
}

void fold_clip(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) {
    result.copy(i, call.data(0), i);
    if (call.has(1) && result.real(i) < call.real(1)) result.copy(i, call.data(1), 0);
    if (call.has(2) && result.real(i) > call.real(2)) result.copy(i, call.data(2), 0);
  }
}

Rule activation(std::string_view op, std::vector<std::pair<std::string, double>> defaults) {
  return {op, [defaults = std::move(defaults)](Call& call) {
            for (const auto& [name, value] : defaults) call.settle_real(name, value);
            same_shape(call);
          }};
}

void infer_gelu(Call& call) {
  call.settle_text("approximate", "none");
  same_shape(call);
}

void infer_prelu(Call& call) {
  require(broadcast(call.shape(0), call.shape(1)) == call.shape(0), "its slope is larger than its input");
  same_shape(call);
}

ElementType type_attribute(const Call& call, std::string_view name, ElementType fallback) {
  const int64_t type = call.node.integer(name, 0);
  return type == 0 ? fallback : static_cast<ElementType>(type);
}

void infer_quantize(Call& call) {
  call.yield(call.shape(0), call.has(2) ? call.type(2) : type_attribute(call, "output_dtype", kUint8));
}

void infer_dequantize(Call& call) {
  call.yield(call.shape(0), type_attribute(call, "output_dtype", call.type(1)));
}

void infer_dynamic_quantize(Call& call) {
  call.yield(call.shape(0), kUint8);
  call.yield({}, kFloat32);
  call.yield({}, kUint8);
}

void infer_dropout(Call& call) {
  same_shape(call);
  call.yield(call.shape(0), kBool);
}

void infer_like(Call& call) { call.yield(call.shape(0), type_attribute(call, "dtype", call.type(0))); }
void infer_random(Call& call) {
  call.yield(call.node.ints("shape"), type_attribute(call, "dtype", kFloat32));
}

void infer_multinomial(Call& call) {
  call.yield({call.shape(0, 2, 2)[0], call.node.integer("sample_size", 1)},
             type_attribute(call, "dtype", kInt32));
}

}  // namespace

std::vector<Rule> elementwise_rules() {
  std::vector<Rule> rules = {
      unary("Abs", [](double x) { return std::abs(x); }),
      unary("Neg", [](double x) { return -x; }),
      unary("Sign", [](double x) { return x > 0   ? 1
                                          : x < 0 ? -1
                                                  : x; }),
      unary("Floor", [](double x) { return std::floor(x); }),
      unary("Ceil", [](double x) { return std::ceil(x); }),
      unary("Round", [](double x) { return std::nearbyint(x); }),
      unary("Reciprocal", [](double x) { return 1 / x; }),
      unary("Sqrt", [](double x) { return std::sqrt(x); }),
      unary("Exp", [](double x) { return std::exp(x); }),
      unary("Log", [](double x) { return std::log(x); }),
      unary("Sin", [](double x) { return std::sin(x); }),
      unary("Cos", [](double x) { return std::cos(x); }),
      unary("Tanh", [](double x) { return std::tanh(x); }),
      unary("Erf", [](double x) { return std::erf(x); }),
      unary("Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }),
      unary("Relu", [](double x) { return std::max(x, 0.0); }),
      unary("Not", [](double x) -> double { return x == 0; }),
      unary(
          "IsNaN", [](double x) -> double { return std::isnan(x); }, kBool),
      {"IsInf", [](Call& call) { call.yield(call.shape(0), kBool); }},

      binary(
          "Add", [](double a, double b) { return a + b; }, add),
      binary(
          "Sub", [](double a, double b) { return a - b; }, subtract),
      binary(
          "Mul", [](double a, double b) { return a * b; }, multiply),
      binary(
          "Div", [](double a, double b) { return a / b; }, divide),
      binary(
          "Pow", [](double a, double b) { return std::pow(a, b); }, nullptr),
      {"Mod", [](Call& call) { infer_binary(call); }, fold_mod},
      variadic(
          "Sum", [](double a, double b) { return a + b; }, add),
      variadic(
          "Min", [](double a, double b) { return std::min(a, b); },
          [](int64_t a, int64_t b) { return std::min(a, b); }),
      variadic(
          "Max", [](double a, double b) { return std::max(a, b); },
          [](int64_t a, int64_t b) { return std::max(a, b); }),
      comparison("Equal", [](auto a, auto b) { return a == b; }),
      comparison("Less", [](auto a, auto b) { return a < b; }),
      comparison("LessOrEqual", [](auto a, auto b) { return a <= b; }),
      comparison("Greater", [](auto a, auto b) { return a > b; }),
      comparison("GreaterOrEqual", [](auto a, auto b) { return a >= b; }),
      comparison("And", [](auto a, auto b) { return a != 0 && b != 0; }),
      comparison("Or", [](auto a, auto b) { return a != 0 || b != 0; }),
      comparison("Xor", [](auto a, auto b) { return (a != 0) != (b != 0); }),
      {"Where", infer_where, fold_where},
      {"Clip", same_shape, fold_clip},
      {"Cast", infer_cast, fold_cast},
      {"BitCast", infer_cast},

      activation("LeakyRelu", {{"alpha", 0.01}}),
      activation("Elu", {{"alpha", 1}}),
      activation("Celu", {{"alpha", 1}}),
      activation("Selu", {{"alpha", 1.67326319217681884765625}, {"gamma", 1.05070102214813232421875}}),
      activation("ThresholdedRelu", {{"alpha", 1}}),
      activation("HardSigmoid", {{"alpha", 0.2}, {"beta", 0.5}}),
      activation("Swish", {{"alpha", 1}}),
      {"Gelu", infer_gelu},
      {"PRelu", infer_prelu},

      {"QuantizeLinear", infer_quantize},
      {"DequantizeLinear", infer_dequantize},
      {"DynamicQuantizeLinear", infer_dynamic_quantize},

      {"EyeLike", infer_like},
      {.op = "Dropout", .infer = infer_dropout, .random = true},  // in training mode
      {.op = "Bernoulli", .infer = infer_like, .random = true},
      {.op = "RandomNormalLike", .infer = infer_like, .random = true},
      {.op = "RandomUniformLike", .infer = infer_like, .random = true},
      {.op = "RandomNormal", .infer = infer_random, .random = true},
      {.op = "RandomUniform", .infer = infer_random, .random = true},
      {.op = "Multinomial", .infer = infer_multinomial, .random = true},
  };
  for (const char* op :
       {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p",
        "Softplus", "Softsign", "HardSwish", "Mish", "Shrink", "BitwiseNot", "RotaryEmbedding"}) {
    rules.push_back({op, same_shape});
  }
  for (const char* op : {"Mean", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "SwiGLU", "GeGLU"}) {
    rules.push_back({op, [](Call& call) { call.yield(broadcast_inputs(call)); }});
  }
  return rules;
}

}  // namespace autotune::graph
