#include "ir/test_data.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/quantized_data.h"
#include "ir/traverse.h"

namespace autotune {
namespace {

// Whether some logarithm, root or divisor could meet a sum of values of either sign. Near zero that
// would magnify rounding errors without limit.
class PoleFinder {
 public:
  PoleFinder(const Compute& compute, const QuantizedData& fitted) : never_negative_(compute.tensors.size()) {
    for (size_t id = 0; id < fitted.tensors.size(); ++id)
      never_negative_[id] = fitted.tensors[id] && fitted.tensors[id]->low > 0;
    for (const Stage& stage : compute.stages) {
      known_.clear();
      known_[reduced()->hash] = never_negative(stage.body);
      never_negative_[stage.output] = never_negative(stage.tail);
    }
  }

  bool found() const { return found_; }

 private:
  bool never_negative(const Expr& expr) {
    if (const auto known = known_.find(expr->hash); known != known_.end()) return known->second;
    std::vector<bool> args;
    for (const Expr& arg : expr->args) args.push_back(never_negative(arg));
    return known_[expr->hash] = judge(expr, args);
  }

  bool judge(const Expr& expr, const std::vector<bool>& args) {
    switch (expr->op) {
      case Op::kConstant: return expr->number >= 0;
      case Op::kCast: return args[0] || !is_float(expr->args[0]->dtype());  // exact, so harmless
      case Op::kPower: found_ |= !args[0]; return true;
      case Op::kLoad: return never_negative_[expr->tensor()];
      case Op::kMul: return (args[0] && args[1]) || expr->args[0] == expr->args[1];
      case Op::kMax: return args[0] || args[1];
      case Op::kSelect: return args[1] && args[2];
      case Op::kDiv: found_ |= !args[1] && expr->args[1]->op != Op::kConstant; [[fallthrough]];
      case Op::kAdd:
      case Op::kMin: return args[0] && args[1];
      case Op::kFunction: break;
      default: return false;
    }
    const auto function = static_cast<Function>(expr->integer);
    if (function == Function::kLog || function == Function::kLog1p || function == Function::kSqrt)
      found_ |= !args[0];
    const bool is_positive = function == Function::kAbs || function == Function::kSqrt ||
                             function == Function::kExp || function == Function::kNormalCdf ||
                             function == Function::kSigmoid || function == Function::kDecay;
    const bool changes_sign = function == Function::kLog || function == Function::kSin ||
                              function == Function::kCos || function == Function::kTan;
    return is_positive || (args[0] && !changes_sign);
  }

  std::vector<bool> never_negative_;  // by tensor
  std::unordered_map<uint64_t, bool> known_;
  bool found_ = false;
};

bool reads(const Expr& expr, TensorId tensor) {
  return std::ranges::any_of(parts_of(expr, Op::kLoad),
                             [&](const Expr& load) { return load->tensor() == tensor; });
}

}  // namespace

SeededData test_data(const Compute& compute, TensorId argument) {
  const QuantizedData fitted = is_quantized(compute) ? quantized_data(compute) : QuantizedData();
  if (!fitted.tensors.empty() && fitted.tensors[argument]) return *fitted.tensors[argument];
  if (is_integer(compute.tensors[argument].dtype)) return any_integers(compute.tensors[argument], argument);
  const bool positive = PoleFinder(compute, fitted).found();
  SeededData data{.seed = static_cast<uint64_t>(argument) + 1, .low = positive ? 0.25F : -1, .high = 1};
  float scale = 1;
  for (const Stage& stage : compute.stages) {
    const auto terms = static_cast<float>(std::max<int64_t>(volume(stage.reduce).most(), 1));
    if (stage.reduction == Reduction::kProduct && reads(stage.body, argument)) {
      const float spread = std::min(0.5F, 2 / std::sqrt(terms));  // a long product must not underflow
      return {data.seed, 1 - spread, 1 + spread};
    }
    // A product of two values has variance 1/9 if they are from [-1, 1), and mean 0.4 if positive.
    if (stage.is_contraction() && stage.body->args[1]->tensor() == argument) {
      scale = positive ? 5 / terms : 3 / std::sqrt(terms);
    }
  }
  return {data.seed, data.low * scale, data.high * scale};
}

}  // namespace autotune
