#include "ir/point_evaluator.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {

PointEvaluator::PointEvaluator(const Compute& compute, const TensorValues& values,
                               std::vector<Axis> batch_axes, std::vector<Axis> stepped_axes,
                               Arithmetic arithmetic)
    : compute_(compute),
      values_(values),
      batch_axes_(std::move(batch_axes)),
      stepped_axes_(std::move(stepped_axes)),
      arithmetic_(arithmetic),
      odometer_(stepped_axes_.size()),
      instructions_(stepped_axes_.size() + 1) {
  // An axis of extent one is the constant 0, which its slot always holds.
  for (const Axis& axis : batch_axes_) known_[axis.index()->hash] = new_slot(0);
  for (size_t i = 0; i < stepped_axes_.size(); ++i) {
    known_[stepped_axes_[i].index()->hash] = new_slot(stepped_axes_[i].extent > 1 ? i + 1 : 0);
  }
  known_[reduced()->hash] = new_slot(0);
}

PointEvaluator::Slot PointEvaluator::new_slot(size_t level) {
  slots_.emplace_back(kBatch);
  levels_.push_back(level);
  return slots_.size() - 1;
}

PointEvaluator::Slot PointEvaluator::emit(Instruction instruction) {
  size_t level = 0;
  for (const Slot arg : instruction.args) level = std::max(level, levels_[arg]);
  instruction.result = new_slot(level);
  return instructions_[level].emplace_back(std::move(instruction)).result;
}

// The slowest-moving terms are added first, so that most steps redo one addition.
PointEvaluator::Slot PointEvaluator::add_affine(const Expr& sum) {
  std::vector<std::pair<Slot, int64_t>> terms;
  for (size_t i = 0; i < sum->args.size(); ++i) terms.emplace_back(add(sum->args[i]), sum->integers[i]);
  std::ranges::sort(terms, {}, [&](const auto& term) { return levels_[term.first]; });
  Slot total = add(sum->integer);
  for (const auto& [term, factor] : terms) {
    total = emit({.expr = sum, .args = {total, term}, .factor = static_cast<double>(factor)});
  }
  return total;
}

PointEvaluator::Slot PointEvaluator::add(const Expr& expr) {
  if (const auto known = known_.find(expr->hash); known != known_.end()) return known->second;
  Slot slot = 0;
  if (expr->op == Op::kConstant) {
    slot = new_slot(0);
    std::ranges::fill(slots_[slot], expr->type != Type::kFloat ? static_cast<double>(expr->integer)
                                    : arithmetic_.is_float32   ? static_cast<float>(expr->number)
                                                               : expr->number);
  } else if (expr->op == Op::kAffine) {
    slot = add_affine(expr);
  } else if (expr->op == Op::kLoad) {
    const Expr offset = compute_.tensors[expr->tensor()].offset(expr->indices());
    slot = emit({.expr = expr, .args = {add(expr->guard()), add(expr->fill()), add(offset)}});
  } else {
    Instruction instruction{.expr = expr};
    for (const Expr& arg : expr->args) instruction.args.push_back(add(arg));
    expect(!instruction.args.empty(), "a stage uses a variable that is none of its axes");
    if (expr->op == Op::kFunction && static_cast<Function>(expr->integer) != Function::kAbs) {
      const bool is_turned = (approximate_functions_++ & arithmetic_.turning_bit) != 0;
      instruction.error = is_turned ? -arithmetic_.function_error : arithmetic_.function_error;
    }
    slot = emit(std::move(instruction));
  }
  return known_[expr->hash] = slot;
}

int PointEvaluator::start_batch(int64_t first) {
  count_ = static_cast<int>(std::min<int64_t>(kBatch, volume(batch_axes_) - first));
  int64_t period = 1;
  for (size_t d = batch_axes_.size(); d-- > 0;) {
    const int64_t extent = batch_axes_[d].extent;
    int64_t index = first / period % extent;
    int64_t phase = first % period;
    for (int i = 0; i < count_; ++i) {
      slots_[d][i] = static_cast<double>(index);
      if (++phase < period) continue;
      phase = 0;
      if (++index == extent) index = 0;
    }
    period *= extent;
  }
  fresh_batch_ = true;
  return count_;
}

void PointEvaluator::set_reduced(std::span<const float> values) {
  std::ranges::copy(values, slots_[batch_axes_.size() + stepped_axes_.size()].begin());
}

void PointEvaluator::step_to(int64_t position) {
  size_t stale_from = fresh_batch_ ? 0 : instructions_.size();
  for (size_t d = stepped_axes_.size(); d-- > 0;) {
    const int64_t index = position % stepped_axes_[d].extent;
    position /= stepped_axes_[d].extent;
    if (index == odometer_[d] && !fresh_batch_) continue;
    odometer_[d] = index;
    std::fill_n(slots_[batch_axes_.size() + d].begin(), count_, static_cast<double>(index));
    stale_from = std::min(stale_from, d + 1);
  }
  fresh_batch_ = false;
  for (size_t level = stale_from; level < instructions_.size(); ++level) {
    for (const Instruction& instruction : instructions_[level]) {
      execute(instruction);
      if (arithmetic_.is_float32 && instruction.expr->type == Type::kFloat) round_to_float32(instruction);
    }
  }
}

void PointEvaluator::round_to_float32(const Instruction& instruction) {
  const Op op = instruction.expr->op;
  std::vector<double>& result = slots_[instruction.result];
  for (int i = 0; i < count_; ++i) {
    const auto rounded = static_cast<float>(result[i] * (1 + instruction.error));
    result[i] = std::fpclassify(rounded) == FP_SUBNORMAL ? 0 : rounded;
    if ((op == Op::kMin || op == Op::kMax) && std::isnan(slots_[instruction.args[1]][i])) result[i] = NAN;
  }
}

void PointEvaluator::execute(const Instruction& instruction) {
  const Node& node = *instruction.expr;
  const auto arg = [&](size_t i) {
    return slots_[instruction.args[std::min(i, instruction.args.size() - 1)]].data();
  };
  const double* a = arg(0);
  const double* b = arg(1);
  const double* c = arg(2);
  double* __restrict result = slots_[instruction.result].data();
  const auto each = [result, count = count_](auto value_at) {
    for (int i = 0; i < count; ++i) result[i] = static_cast<double>(value_at(i));
  };
  const auto whole = [](double index) { return static_cast<int64_t>(index); };
  switch (node.op) {
    case Op::kAffine: return each([=, factor = instruction.factor](int i) { return a[i] + factor * b[i]; });
    case Op::kFloorDiv: return each([&](int i) { return floor_div(whole(a[i]), node.integer); });
    case Op::kFloorMod: return each([&](int i) { return floor_mod(whole(a[i]), node.integer); });
    case Op::kMin: return each([=](int i) { return std::min(a[i], b[i]); });
    case Op::kMax: return each([=](int i) { return std::max(a[i], b[i]); });
    case Op::kNonNegative: return each([=](int i) { return a[i] >= 0; });
    case Op::kLess: return each([=](int i) { return a[i] < b[i]; });
    case Op::kSelect: return each([=](int i) { return a[i] != 0 ? b[i] : c[i]; });
    case Op::kAdd: return each([=](int i) { return a[i] + b[i]; });
    case Op::kSub: return each([=](int i) { return a[i] - b[i]; });
    case Op::kMul: return each([=](int i) { return a[i] * b[i]; });
    case Op::kDiv: return each([=](int i) { return a[i] / b[i]; });
    case Op::kFunction: return each([&](int i) { return apply(static_cast<Function>(node.integer), a[i]); });
    case Op::kToFloat: return each([=](int i) { return a[i]; });
    case Op::kToIndex: return each([=](int i) { return whole(a[i]); });
    case Op::kTable: return each([&](int i) { return (*node.numbers)[whole(a[i])]; });
    case Op::kLoad:
      return each(
          [=, data = values_[node.tensor()].data()](int i) { return a[i] != 0 ? data[whole(c[i])] : b[i]; });
    case Op::kAll:
      each([=](int i) { return a[i]; });
      for (size_t k = 1; k < instruction.args.size(); ++k)
        each([&, part = arg(k)](int i) { return result[i] * part[i]; });
      return;
    default: bug("a Compute holds no vectors");
  }
}

}  // namespace autotune
