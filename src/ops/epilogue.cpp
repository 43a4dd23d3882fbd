#include "ops/epilogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numbers>

namespace autotune {
namespace {

using Arguments = EpilogueKind::Arguments;
using OperandExtent = EpilogueOperand::Extent;
using OperandElement = EpilogueOperand::Element;

Expr clip(const Expr& x, const Expr& least, const Expr& most) { return min(max(x, least), most); }

Expr sigmoid(const Expr& x) { return call(Function::kSigmoid, x); }

// These are arranged so that nothing overflows, and no tail is lost in a sum with 1.
Expr softplus(const Expr& x) { return max(x, 0.0) + call(Function::kLog1p, call(Function::kDecay, x)); }

Expr gelu(const Expr& x, Arguments) { return x * call(Function::kNormalCdf, x); }

Expr gelu_tanh(const Expr& x, Arguments) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (2 * kRootOfTwoOverPi + 2 * kRootOfTwoOverPi * 0.044715 * (x * x)));
}

Expr leaky_relu(const Expr& x, Arguments alpha) { return select(less(x, 0.0), alpha[0] * x, x); }

Expr elu(const Expr& x, Arguments alpha) {
  return select(less(x, 0.0), alpha[0] * call(Function::kExpm1, x), x);
}

// Without a term it is a plain product, which keeps the sign of a zero.
Expr affine(const Expr& x, Arguments line) {
  return is_number(line[1], 0) ? line[0] * x : line[0] * x + line[1];
}

Expr plus(const Expr& x, Arguments operand) { return x + operand[0]; }
Expr times(const Expr& x, Arguments operand) { return x * operand[0]; }

Expr dequantized(const Expr& x, const Expr& scale, const Expr& zero) {
  const DType exact = is_float(x->dtype()) ? x->dtype() : DType::kInt32;
  return cast(cast(x, exact) - cast(zero, exact), DType::kFloat32) * scale;
}

Expr quantized_like(const Expr& steps, const Expr& zero) {
  return quantize(steps, cast(zero, DType::kInt32), zero->dtype());
}

// A model's QLinearAdd comes to this, with the ratios of its scales and an offset made of its zero points.
Expr add_quantized(const Expr& x, Arguments operands) {
  const Expr other = cast(operands[1], DType::kFloat32) * operands[2] + operands[3];
  return quantize(cast(x, DType::kFloat32) * operands[0] + other, constant(0, DType::kInt32),
                  operands[1]->dtype());
}

template <Function kFunction>
Expr plain(const Expr& x, Arguments) {
  return call(kFunction, x);
}

std::string unused_name(const Compute& compute, std::string_view stem) {
  std::string name(stem);
  for (int n = 2; std::ranges::find(compute.tensors, name, &Tensor::name) != compute.tensors.end(); ++n) {
    name = fmt::format("{}{}", stem, n);
  }
  return name;
}

constexpr EpilogueOperand scale_named(std::string_view suffix, OperandExtent extent = OperandExtent::kOne) {
  return {extent, OperandElement::kScale, suffix};
}

constexpr EpilogueOperand quantized_named(std::string_view suffix,
                                          OperandExtent extent = OperandExtent::kOne) {
  return {extent, OperandElement::kQuantized, suffix};
}

}  // namespace

std::span<const EpilogueKind> epilogue_kinds() {
  constexpr double kLargest = std::numeric_limits<float>::max();
  constexpr EpilogueOperand kPerChannel{OperandExtent::kPerChannel};
  constexpr EpilogueOperand kPerElement{OperandExtent::kPerElement};
  // The defaults are ONNX's.
  static const std::vector<EpilogueKind> kinds = {
      {"bias", plus, {}, {kPerChannel}},
      {"scale", times, {}, {kPerChannel}},
      {"add", plus, {}, {kPerElement}},
      {"mul", times, {}, {kPerElement}},
      {"affine", affine, {{"alpha", 1}, {"beta", 0}}},
      {"relu", [](const Expr& x, Arguments) { return max(x, 0.0); }},
      {"relu6", [](const Expr& x, Arguments) { return clip(x, 0.0, 6.0); }},
      {"clip",
       [](const Expr& x, Arguments bounds) { return clip(x, bounds[0], bounds[1]); },
       {{"min", -kLargest}, {"max", kLargest}}},
      {"leaky_relu", leaky_relu, {{"alpha", 0.01}}},
      {"prelu", leaky_relu, {}, {kPerChannel}},
      {"elu", elu, {{"alpha", 1}}},
      {"gelu", gelu},
      {"gelu_tanh", gelu_tanh},
      {"tanh", plain<Function::kTanh>},
      {"sigmoid", plain<Function::kSigmoid>},
      {"silu", [](const Expr& x, Arguments) { return x * sigmoid(x); }},
      {"hardsigmoid",
       [](const Expr& x, Arguments line) { return clip(line[0] * x + line[1], 0.0, 1.0); },
       {{"alpha", 0.2}, {"beta", 0.5}}},
      {"hardswish", [](const Expr& x, Arguments) { return x * (clip(x + 3.0, 0.0, 6.0) * (1.0 / 6)); }},
      {"softplus", [](const Expr& x, Arguments) { return softplus(x); }},
      {"mish", [](const Expr& x, Arguments) { return x * call(Function::kTanh, softplus(x)); }},
      {"exp", plain<Function::kExp>},
      {"abs", plain<Function::kAbs>},
      {"neg", [](const Expr& x, Arguments) { return -x; }},
      {.name = "requantize",
       .apply = [](const Expr& x, Arguments by) { return quantized_like(x * by[0], by[1]); },
       .operands = {scale_named("_scale", OperandExtent::kPerChannel), quantized_named("_zero")},
       .quantizes = true},
      {.name = "quantize",
       .apply = [](const Expr& x, Arguments by) { return quantized_like(x / by[0], by[1]); },
       .operands = {scale_named("_scale"), quantized_named("_zero")},
       .quantizes = true},
      {.name = "dequantize",
       .apply = [](const Expr& x, Arguments by) { return dequantized(x, by[0], by[1]); },
       .operands = {scale_named("_scale"), quantized_named("_zero")},
       .dequantizes = true},
      {.name = "add_quantized",
       .apply = add_quantized,
       .operands = {scale_named("_scale_a"), quantized_named("_b", OperandExtent::kPerElement),
                    scale_named("_scale_b"), scale_named("_offset")},
       .dequantizes = true,
       .quantizes = true},
  };
  return kinds;
}

DType EpilogueStep::type_after(DType before) const {
  if (kind->quantizes) return dtype;
  return is_float(before) || (before == DType::kInt32 && kind->name == "bias") ? before : DType::kFloat32;
}

void add_output_stage(Compute& compute, Stage stage, const Epilogue& epilogue, Tensor output,
                      const Channel& channel) {
  stage.tail = apply_tail(stage.tail, reduced(stage.dtype()));
  if (!is_short_float(output.dtype)) stage.tail = cast(stage.tail, output.dtype);
  const DType real = is_float(output.dtype) ? output.dtype : DType::kFloat32;
  for (const EpilogueStep& step : epilogue) {
    const EpilogueKind& kind = *step.kind;
    output.dtype = step.type_after(output.dtype);
    if (is_float(output.dtype)) output.dtype = real;
    if (!kind.dequantizes)
      stage.tail = cast(stage.tail, arithmetic_type(kind.quantizes ? real : output.dtype));
    std::vector<Expr> arguments(step.parameters.begin(), step.parameters.end());
    for (const auto& [extent, element, suffix] : kind.operands) {
      Tensor operand{
          unused_name(compute, fmt::format("{}{}", kind.name, suffix)), {1}, Role::kConstant, output.dtype};
      if (element != OperandElement::kValue)
        operand.dtype = element == OperandElement::kScale ? DType::kFloat32 : step.dtype;
      std::vector<Expr> indices = {0};
      if (extent == OperandExtent::kPerChannel) {
        operand.shape = {channel.count};
        indices = {channel.index};
      } else if (extent == OperandExtent::kPerElement) {
        operand.shape = output.shape;
        operand.role = Role::kInput;
        indices = stage.indices;
      }
      arguments.push_back(compute.at(compute.add(std::move(operand)), indices));
    }
    stage.tail = kind.apply(stage.tail, arguments);
  }
  stage.output = compute.add(std::move(output));
  compute.stages.push_back(std::move(stage));
}

}  // namespace autotune
