#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/node.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/hash.h"

namespace autotune {
namespace {

bool both_indices(const Expr& a, const Expr& b) { return a->type == Type::kIndex && b->type == Type::kIndex; }

double fold(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kMin: return std::min(a, b);
    default: return std::max(a, b);
  }
}

// The rules take 0 * x to be 0, which is what lets a tap on padding vanish.
Expr arithmetic(Op op, const Expr& left, const Expr& right) {
  Expr a = to_float(left);
  Expr b = to_float(right);
  if (a->op == Op::kConstant && b->op == Op::kConstant) return fold(op, a->number, b->number);
  const bool commutes = op != Op::kSub && op != Op::kDiv;
  if (commutes && a->op == Op::kConstant) std::swap(a, b);
  const double neutral = op == Op::kMin   ? kInfinity
                         : op == Op::kMax ? -kInfinity
                                          : op == Op::kMul || op == Op::kDiv;
  if (is_number(b, neutral)) return a;
  if (op == Op::kMul && is_number(b, 0)) return b;
  return seal({.op = op, .type = Type::kFloat, .args = {a, b}});
}

Expr whole_part(const Expr& value, Range range) {
  if (range.least == range.most) return range.least;
  if (value->op == Op::kConstant) return static_cast<int64_t>(value->number);
  return seal({.op = Op::kToIndex, .args = {value}, .integers = {range.least, range.most}, .range = range});
}

}  // namespace

Expr seal(Node node, std::optional<int> lanes) {
  uint64_t hash = hash_combine(static_cast<uint64_t>(node.op) << 8 | static_cast<uint64_t>(node.type),
                               node.integer ^ std::bit_cast<uint64_t>(node.number));
  if (node.op == Op::kVariable) {
    const uint64_t name = hash_bytes(node.name);
    hash = hash_combine(hash_combine(name, node.range.least), node.range.most);
    node.variables = uint64_t{1} << name % 64;
  }
  for (const Expr& arg : node.args) {
    hash = hash_combine(hash, arg->hash);
    node.variables |= arg->variables;
    expect(lanes || arg->lanes == 1 || node.lanes == 1 || arg->lanes == node.lanes,
           "vectors of two widths meet");
    node.lanes = std::max(node.lanes, arg->lanes);
  }
  for (const int64_t integer : node.integers) hash = hash_combine(hash, integer);
  if (node.numbers) {
    for (const double number : *node.numbers) hash = scramble(hash + std::bit_cast<uint64_t>(number));
  }
  node.lanes = lanes.value_or(node.lanes);
  node.hash = hash + node.lanes;
  return Expr(std::make_shared<const Node>(std::move(node)));
}

Expr::Expr(int64_t index) : Expr(seal({.integer = index, .range = {index, index}})) {}
Expr::Expr(double number) : Expr(seal({.type = Type::kFloat, .number = number})) {}

Expr Expr::boolean(bool value) {
  static const Expr kValues[] = {seal({.type = Type::kBool}), seal({.type = Type::kBool, .integer = 1})};
  return kValues[value ? 1 : 0];
}

bool Expr::operator==(const Expr& other) const { return node_->hash == other->hash; }

Expr variable(std::string name, Range range) {
  if (range.least == range.most) return range.least;
  return seal({.op = Op::kVariable, .name = std::move(name), .range = range});
}

Expr float_variable(std::string name, int lanes) {
  return seal({.op = Op::kVariable, .type = Type::kFloat, .name = std::move(name)}, lanes);
}

Expr lane(int lanes) {
  return lanes == 1 ? Expr(0) : seal({.op = Op::kLane, .range = {0, lanes - 1}}, lanes);
}

Expr operator+(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? affine_sum({a, b}, {1, 1}, 0) : arithmetic(Op::kAdd, a, b);
}

Expr operator-(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? affine_sum({a, b}, {1, -1}, 0) : arithmetic(Op::kSub, a, b);
}

Expr operator-(const Expr& a) { return a * -1; }

Expr operator*(const Expr& a, const Expr& b) {
  if (!both_indices(a, b)) return arithmetic(Op::kMul, a, b);
  if (a->op == Op::kConstant) return affine_sum({b}, {a->integer}, 0);
  expect(b->op == Op::kConstant, "an index is multiplied only by a constant");
  return affine_sum({a}, {b->integer}, 0);
}

Expr operator/(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? floor_quotient(a, constant_index(b).value_or(0)) : arithmetic(Op::kDiv, a, b);
}

Expr min(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? index_extreme(Op::kMin, a, b) : arithmetic(Op::kMin, a, b);
}

Expr max(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? index_extreme(Op::kMax, a, b) : arithmetic(Op::kMax, a, b);
}

Expr less(const Expr& a, const Expr& b) {
  if (both_indices(a, b)) return non_negative(affine_sum({b, a}, {1, -1}, -1));
  const Expr x = to_float(a);
  const Expr y = to_float(b);
  if (x->op == Op::kConstant && y->op == Op::kConstant) return Expr::boolean(x->number < y->number);
  return seal({.op = Op::kLess, .type = Type::kBool, .args = {x, y}});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (if_true->type != if_false->type) return select(condition, to_float(if_true), to_float(if_false));
  if (is_true(condition) || if_true == if_false) return if_true;
  if (is_false(condition)) return if_false;
  return seal({.op = Op::kSelect,
               .type = if_true->type,
               .args = {condition, if_true, if_false},
               .range = {std::min(if_true->range.least, if_false->range.least),
                         std::max(if_true->range.most, if_false->range.most)}});
}

Expr call(Function function, const Expr& argument) {
  const Expr x = to_float(argument);
  if (x->op == Op::kConstant) return apply(function, x->number);
  return seal(
      {.op = Op::kFunction, .type = Type::kFloat, .integer = static_cast<int64_t>(function), .args = {x}});
}

Expr to_float(const Expr& value) {
  if (value->type == Type::kFloat) return value;
  if (value->op == Op::kConstant) return static_cast<double>(value->integer);
  return seal({.op = Op::kToFloat, .type = Type::kFloat, .args = {value}});
}

Expr to_index(const Expr& value, Range range) {
  const auto least = static_cast<double>(range.least);
  const Expr x = to_float(value);
  return whole_part(select(less(least, x), min(x, static_cast<double>(range.most)), least), range);
}

Expr table(std::shared_ptr<const std::vector<double>> numbers, const Expr& index) {
  if (index->op == Op::kConstant) return numbers->at(index->integer);
  return seal({.op = Op::kTable, .type = Type::kFloat, .args = {index}, .numbers = std::move(numbers)});
}

Expr load(TensorId tensor, const std::vector<Expr>& indices, const Expr& guard, const Expr& fill) {
  if (is_false(guard)) return fill;
  Node node{
      .op = Op::kLoad, .type = Type::kFloat, .integer = tensor, .args = {guard, is_true(guard) ? 0.0 : fill}};
  node.args.insert(node.args.end(), indices.begin(), indices.end());
  return seal(std::move(node));
}

Expr guarded(const Expr& old, const Expr& condition) {
  return load(old->tensor(), old->indices(), all_of({old->guard(), condition}), old->fill());
}

Expr shuffle(const Expr& first, const Expr& second, std::vector<int64_t> picks) {
  if (first->lanes == 1 && first == second) return first;
  const int lanes = static_cast<int>(picks.size());
  return seal(
      {.op = Op::kShuffle, .type = Type::kFloat, .args = {first, second}, .integers = std::move(picks)},
      lanes);
}

Expr horizontal(Reduction reduction, const Expr& vector) {
  if (vector->lanes == 1) return vector;
  return seal({.op = Op::kHorizontal,
               .type = Type::kFloat,
               .integer = static_cast<int64_t>(reduction),
               .args = {vector}},
              1);
}

double identity_of(Reduction reduction) {
  constexpr double kIdentities[] = {0, -kInfinity, kInfinity, 1};
  return kIdentities[static_cast<int>(reduction)];
}

Expr combine(Reduction reduction, const Expr& a, const Expr& b) {
  constexpr Op kOps[] = {Op::kAdd, Op::kMax, Op::kMin, Op::kMul};
  return arithmetic(kOps[static_cast<int>(reduction)], a, b);
}

double apply(Function function, double argument) {
  switch (function) {
    case Function::kAbs: return std::abs(argument);
    case Function::kSqrt: return std::sqrt(argument);
    case Function::kExp: return std::exp(argument);
    case Function::kLog: return std::log(argument);
    case Function::kTanh: return std::tanh(argument);
    case Function::kErf: return std::erf(argument);
  }
  bug("unknown function");
}

Expr with_args(const Expr& expr, const std::vector<Expr>& args) {
  switch (expr->op) {
    case Op::kConstant:
    case Op::kVariable:
    case Op::kLane: return expr;
    case Op::kAffine: return affine_sum(args, expr->integers, expr->integer);
    case Op::kFloorDiv: return floor_quotient(args[0], expr->integer);
    case Op::kFloorMod: return args[0] % expr->integer;
    case Op::kMin: return min(args[0], args[1]);
    case Op::kMax: return max(args[0], args[1]);
    case Op::kNonNegative: return non_negative(args[0]);
    case Op::kLess: return less(args[0], args[1]);
    case Op::kAll: return all_of(args);
    case Op::kSelect: return select(args[0], args[1], args[2]);
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kDiv: return arithmetic(expr->op, args[0], args[1]);
    case Op::kFunction: return call(static_cast<Function>(expr->integer), args[0]);
    case Op::kToFloat: return to_float(args[0]);
    case Op::kToIndex: return whole_part(args[0], expr->range);
    case Op::kTable: return table(expr->numbers, args[0]);
    case Op::kLoad: return load(expr->tensor(), {args.begin() + 2, args.end()}, args[0], args[1]);
    case Op::kShuffle: return shuffle(args[0], args[1], expr->integers);
    case Op::kHorizontal: return horizontal(static_cast<Reduction>(expr->integer), args[0]);
  }
  bug("unknown operation");
}

std::optional<int64_t> constant_index(const Expr& expr) {
  if (expr->op != Op::kConstant || expr->type != Type::kIndex) return std::nullopt;
  return expr->integer;
}

bool is_number(const Expr& expr, double number) {
  return expr->op == Op::kConstant && expr->type == Type::kFloat && expr->number == number;
}

bool is_true(const Expr& condition) { return condition->op == Op::kConstant && condition->integer != 0; }
bool is_false(const Expr& condition) { return condition->op == Op::kConstant && condition->integer == 0; }

}  // namespace autotune
