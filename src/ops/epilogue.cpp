#include "ops/epilogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numbers>

namespace autotune {
namespace {

using Arguments = EpilogueKind::Arguments;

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

}  // namespace

std::span<const EpilogueKind> epilogue_kinds() {
  constexpr double kLargest = std::numeric_limits<float>::max();
  // The defaults are ONNX's.
  static const std::vector<EpilogueKind> kinds = {
      {"bias", plus, {}, EpilogueOperand::kPerChannel},
      {"scale", times, {}, EpilogueOperand::kPerChannel},
      {"add", plus, {}, EpilogueOperand::kPerElement},
      {"mul", times, {}, EpilogueOperand::kPerElement},
      {"affine", affine, {{"alpha", 1}, {"beta", 0}}},
      {"relu", [](const Expr& x, Arguments) { return max(x, 0.0); }},
      {"relu6", [](const Expr& x, Arguments) { return clip(x, 0.0, 6.0); }},
      {"clip",
       [](const Expr& x, Arguments bounds) { return clip(x, bounds[0], bounds[1]); },
       {{"min", -kLargest}, {"max", kLargest}}},
      {"leaky_relu", leaky_relu, {{"alpha", 0.01}}},
      {"prelu", leaky_relu, {}, EpilogueOperand::kPerChannel},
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
  };
  return kinds;
}

void add_output_stage(Compute& compute, Stage stage, const Epilogue& epilogue, Tensor output,
                      const Channel& channel) {
  stage.tail = apply_tail(stage.tail, reduced(stage.dtype()));
  if (!is_short_float(output.dtype)) stage.tail = cast(stage.tail, output.dtype);
  for (const auto& [kind, parameters] : epilogue) {
    std::vector<Expr> arguments(parameters.begin(), parameters.end());
    const std::string name = unused_name(compute, kind->name);
    if (kind->operand == EpilogueOperand::kPerChannel) {
      const TensorId id = compute.add({name, {channel.count}, Role::kConstant, output.dtype});
      arguments.push_back(compute.at(id, {channel.index}));
    } else if (kind->operand == EpilogueOperand::kPerElement) {
      const TensorId id = compute.add({name, output.shape, Role::kInput, output.dtype});
      arguments.push_back(compute.at(id, stage.indices));
    }
    stage.tail = kind->apply(stage.tail, arguments);
  }
  stage.output = compute.add(std::move(output));
  compute.stages.push_back(std::move(stage));
}

}  // namespace autotune
