#include "ir/point_evaluator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ir/dot.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {
namespace {

int64_t whole(Cell index) { return static_cast<int64_t>(index.number); }

template <typename Number>
Number element_at(const std::byte* data, int64_t position) {
  Number number = 0;
  std::memcpy(&number, data + position * sizeof number, sizeof number);
  return number;
}

// The operands of one operation at a batch of points, and its results.
struct Batch {
  Cell* result = nullptr;
  const Cell* a = nullptr;
  const Cell* b = nullptr;
  int count = 0;

  void numbers(const auto& at) const {
    for (int i = 0, end = count; i < end; ++i) result[i].number = static_cast<double>(at(a[i], b[i]));
  }
  // It wraps as wrap_to does, with no call in the loop.
  void integers(DType dtype, const auto& at) const {
    const uint64_t mask = ~uint64_t{0} >> (64 - 8 * size_of(dtype));
    const uint64_t sign = is_unsigned(dtype) ? 0 : mask / 2 + 1;
    for (int i = 0, end = count; i < end; ++i)
      result[i].integer =
          static_cast<int64_t>(((static_cast<uint64_t>(at(a[i], b[i])) & mask) ^ sign) - sign);
  }
};

void calculate_floats(Op op, const Batch& batch) {
  const auto each = [&](auto f) { batch.numbers([=](Cell a, Cell b) { return f(a.number, b.number); }); };
  switch (op) {
    case Op::kMin: return each([](double a, double b) { return std::isnan(b) ? b : std::min(a, b); });
    case Op::kMax: return each([](double a, double b) { return std::isnan(b) ? b : std::max(a, b); });
    case Op::kLess: return each(std::less());
    case Op::kLessEqual: return each(std::less_equal());
    case Op::kEqual: return each(std::equal_to());
    case Op::kAdd: return each(std::plus());
    case Op::kSub: return each(std::minus());
    case Op::kMul: return each(std::multiplies());
    case Op::kDiv: return each(std::divides());
    case Op::kPower: return each([](double a, double b) { return std::pow(a, b); });
    case Op::kRemainder: return each([](double a, double b) { return std::fmod(a, b); });
    default: bug("a Compute holds no vectors");
  }
}

template <typename Integer>
void calculate_integers(Op op, DType dtype, const Batch& batch) {
  const auto on = [](auto like, auto f) {
    using Operand = decltype(like);
    return
        [f](Cell a, Cell b) { return f(static_cast<Operand>(a.integer), static_cast<Operand>(b.integer)); };
  };
  switch (op) {
    case Op::kMin: return batch.integers(dtype, on(Integer(), [](auto a, auto b) { return std::min(a, b); }));
    case Op::kMax: return batch.integers(dtype, on(Integer(), [](auto a, auto b) { return std::max(a, b); }));
    case Op::kLess: return batch.numbers(on(Integer(), std::less()));
    case Op::kLessEqual: return batch.numbers(on(Integer(), std::less_equal()));
    case Op::kEqual: return batch.numbers(on(Integer(), std::equal_to()));
    case Op::kAdd: return batch.integers(dtype, on(uint64_t(), std::plus()));
    case Op::kSub: return batch.integers(dtype, on(uint64_t(), std::minus()));
    case Op::kMul: return batch.integers(dtype, on(uint64_t(), std::multiplies()));
    case Op::kDiv: return batch.integers(dtype, on(Integer(), std::divides()));
    case Op::kBitAnd: return batch.integers(dtype, on(uint64_t(), std::bit_and()));
    case Op::kBitOr: return batch.integers(dtype, on(uint64_t(), std::bit_or()));
    case Op::kBitXor: return batch.integers(dtype, on(uint64_t(), std::bit_xor()));
    case Op::kShiftLeft:
      return batch.integers(dtype, on(uint64_t(), [](auto a, auto b) { return a << (b & 63); }));
    case Op::kShiftRight:
      return batch.integers(dtype, on(Integer(), [](auto a, auto b) { return a >> (b & 63); }));
    default: bug("integers lack this operation");
  }
}

void calculate(Op op, Type operands, const Batch& batch) {
  if (operands.is_index || !is_integer(operands.dtype)) return calculate_floats(op, batch);
  if (operands.dtype == DType::kUInt64) return calculate_integers<uint64_t>(op, operands.dtype, batch);
  calculate_integers<int64_t>(op, operands.dtype, batch);
}

// `read` gives a cell's number in a C++ type that holds it exactly.
void convert(DType to, const Batch& batch, const auto& read) {
  if (is_integer(to)) {
    return batch.integers(to, [&](Cell x, Cell) {
      const auto value = read(x);
      if constexpr (std::is_floating_point_v<decltype(value)>) {
        if (value >= 0 && value < 0x1p64) return static_cast<int64_t>(static_cast<uint64_t>(value));
        if (std::isnan(value) || std::abs(value) >= 0x1p63) return std::numeric_limits<int64_t>::min();
      }
      return static_cast<int64_t>(value);
    });
  }
  if (to == DType::kFloat64) return batch.numbers([&](Cell x, Cell) { return read(x); });
  batch.numbers([&](Cell x, Cell) {
    auto single = static_cast<float>(read(x));
    if (to != DType::kFloat32) round_to(to, {&single, 1});
    return single;
  });
}

// Not by its expansion, which is slow and which kernels may share.
void quantize_batch(DType dtype, const Batch& batch) {
  const Range range = Tensor{.dtype = dtype}.range();
  batch.integers(dtype, [least = real(range.least), most = real(range.most)](Cell x, Cell zero) {
    const double whole = std::rint(static_cast<float>(x.number)) + real(zero.integer);
    return static_cast<int64_t>(whole > least ? std::min(whole, most) : least);
  });
}

// Between a float and an integer. A cell of 64 bits has the same bits as either.
void reinterpret(DType to, const Batch& batch) {
  if (size_of(to) == sizeof(Cell)) {
    std::copy_n(batch.a, batch.count, batch.result);
  } else if (is_float(to)) {
    batch.numbers([](Cell x, Cell) { return std::bit_cast<float>(static_cast<uint32_t>(x.integer)); });
  } else {
    batch.integers(to, [](Cell x, Cell) { return std::bit_cast<uint32_t>(static_cast<float>(x.number)); });
  }
}

}  // namespace

Cell cell_of(const Expr& constant) {
  if (is_held_as_integer(constant)) return {.integer = constant->integer};
  if (!is_float(constant->dtype())) return {static_cast<double>(constant->integer)};
  return {constant->dtype() == DType::kFloat32 ? static_cast<float>(constant->number) : constant->number};
}

void accumulate(Reduction reduction, DType dtype, Cell* totals, const Cell* terms, int count) {
  calculate(operation_of(reduction), dtype, {totals, totals, terms, count});
}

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
    std::ranges::fill(slots_[slot], cell_of(expr));
  } else if (expr->op == Op::kLoad && expr->type != compute_.tensors[expr->tensor()].dtype) {
    slot = add(with_cast_apart(expr, compute_.tensors[expr->tensor()].dtype));
  } else if (expr->op == Op::kDot) {
    slot = add(expansion_of(expr));
  } else if (expr->op == Op::kAffine) {
    slot = add_affine(expr);
  } else if (expr->op == Op::kLoad) {
    const Expr offset = compute_.tensors[expr->tensor()].offset(expr->indices());
    slot = emit({.expr = expr, .args = {add(expr->guard()), add(expr->fill()), add(offset)}});
  } else {
    Instruction instruction{.expr = expr};
    for (const Expr& arg : expr->args) instruction.args.push_back(add(arg));
    expect(!instruction.args.empty(), "a stage uses a variable that is none of its axes");
    if (expr->op == Op::kPower ||
        (expr->op == Op::kFunction && !is_exact(static_cast<Function>(expr->integer)))) {
      const bool is_turned = (approximate_functions_++ & arithmetic_.turning_bit) != 0;
      instruction.error = is_turned ? -arithmetic_.function_error : arithmetic_.function_error;
    }
    slot = emit(std::move(instruction));
  }
  return known_[expr->hash] = slot;
}

int PointEvaluator::start_batch(int64_t first) {
  count_ = static_cast<int>(std::min<int64_t>(kBatch, volume(batch_axes_).fixed() - first));
  int64_t period = 1;
  for (size_t d = batch_axes_.size(); d-- > 0;) {
    const int64_t extent = batch_axes_[d].extent.fixed();
    int64_t index = first / period % extent;
    int64_t phase = first % period;
    for (int i = 0; i < count_; ++i) {
      slots_[d][i].number = static_cast<double>(index);
      if (++phase < period) continue;
      phase = 0;
      if (++index == extent) index = 0;
    }
    period *= extent;
  }
  fresh_batch_ = true;
  return count_;
}

void PointEvaluator::set_reduced(std::span<const Cell> values) {
  std::ranges::copy(values, slots_[batch_axes_.size() + stepped_axes_.size()].begin());
}

void PointEvaluator::step_to(int64_t position) {
  size_t stale_from = fresh_batch_ ? 0 : instructions_.size();
  for (size_t d = stepped_axes_.size(); d-- > 0;) {
    const int64_t index = position % stepped_axes_[d].extent.fixed();
    position /= stepped_axes_[d].extent.fixed();
    if (index == odometer_[d] && !fresh_batch_) continue;
    odometer_[d] = index;
    std::fill_n(slots_[batch_axes_.size() + d].begin(), count_, Cell{static_cast<double>(index)});
    stale_from = std::min(stale_from, d + 1);
  }
  fresh_batch_ = false;
  for (size_t level = stale_from; level < instructions_.size(); ++level) {
    for (const Instruction& instruction : instructions_[level]) {
      execute(instruction);
      if (arithmetic_.rounds && instruction.expr->type == DType::kFloat32) round_to_float32(instruction);
    }
  }
}

void PointEvaluator::round_to_float32(const Instruction& instruction) {
  for (Cell& cell : std::span(slots_[instruction.result]).first(count_))
    cell.number = static_cast<float>(cell.number * (1 + instruction.error));
}

void PointEvaluator::execute_load(const Instruction& instruction) {
  const Elements& source = values_[instruction.expr->tensor()];
  const std::byte* data = source.data();
  const Cell* guard = slots_[instruction.args[0]].data();
  const Cell fill = slots_[instruction.args[1]][0];
  const Cell* offset = slots_[instruction.args[2]].data();
  Cell* __restrict result = slots_[instruction.result].data();
  const auto each = [=, count = count_](auto read) {
    for (int i = 0; i < count; ++i) result[i] = guard[i].number != 0 ? read(whole(offset[i])) : fill;
  };
  if (source.dtype() == DType::kUInt8)
    return each([data](int64_t at) { return Cell{.integer = static_cast<uint8_t>(data[at])}; });
  if (source.dtype() == DType::kInt8)
    return each([data](int64_t at) { return Cell{.integer = static_cast<int8_t>(data[at])}; });
  if (source.dtype() == DType::kInt32)
    return each([data](int64_t at) { return Cell{.integer = element_at<int32_t>(data, at)}; });
  if (is_held_as_integer(instruction.expr))
    return each(
        [&](int64_t at) { return Cell{.integer = decode_integer(source.dtype(), source.element(at))}; });
  if (source.dtype() != DType::kFloat32) return each([&](int64_t at) { return Cell{source.number(at)}; });
  each([data](int64_t at) { return Cell{element_at<float>(data, at)}; });
}

void PointEvaluator::execute(const Instruction& instruction) {
  const Node& node = *instruction.expr;
  const auto arg = [&](size_t i) {
    return slots_[instruction.args[std::min(i, instruction.args.size() - 1)]].data();
  };
  const Batch batch{slots_[instruction.result].data(), arg(0), arg(1), count_};
  switch (node.op) {
    case Op::kLoad: return execute_load(instruction);
    case Op::kAffine:
      return batch.numbers(
          [factor = instruction.factor](Cell a, Cell b) { return a.number + factor * b.number; });
    case Op::kFloorDiv: return batch.numbers([&](Cell a, Cell) { return floor_div(whole(a), node.integer); });
    case Op::kFloorMod: return batch.numbers([&](Cell a, Cell) { return floor_mod(whole(a), node.integer); });
    case Op::kProduct:
    case Op::kAll:
      std::copy_n(batch.a, count_, batch.result);
      for (size_t k = 1; k < instruction.args.size(); ++k)
        calculate_floats(Op::kMul, {batch.result, batch.result, arg(k), count_});
      return;
    case Op::kNonNegative: return batch.numbers([](Cell a, Cell) { return a.number >= 0; });
    case Op::kNot: return batch.numbers([](Cell a, Cell) { return a.number == 0; });
    case Op::kToIndex: return batch.numbers([](Cell a, Cell) { return a.integer; });
    case Op::kTable: return batch.numbers([&](Cell a, Cell) { return (*node.numbers)[whole(a)]; });
    case Op::kFunction:
      return batch.numbers(
          [&](Cell a, Cell) { return apply(static_cast<Function>(node.integer), a.number); });
    case Op::kSelect:
      for (int i = 0; i < count_; ++i) batch.result[i] = batch.a[i].number != 0 ? batch.b[i] : arg(2)[i];
      return;
    case Op::kQuantize: return quantize_batch(node.dtype(), batch);
    case Op::kBitCast: return reinterpret(node.dtype(), batch);
    case Op::kCast: {
      const auto to = static_cast<DType>(node.integer);
      if (!is_held_as_integer(node.args[0])) return convert(to, batch, [](Cell x) { return x.number; });
      if (node.args[0]->dtype() != DType::kUInt64)
        return convert(to, batch, [](Cell x) { return x.integer; });
      return convert(to, batch, [](Cell x) { return static_cast<uint64_t>(x.integer); });
    }
    default: return calculate(node.op, node.args[0]->type, batch);
  }
}

}  // namespace autotune
