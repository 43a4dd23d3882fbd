#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/dot.h"
#include "ir/node.h"
#include "ir/polynomial.h"
#include "support/error.h"
#include "support/hash.h"

namespace autotune {
namespace {

bool both_indices(const Expr& a, const Expr& b) { return a->is_index() && b->is_index(); }

// Hashes order the terms of a sum, so other numbers here would give other machine code.
uint64_t number_of(Type type) {
  if (type.is_index) return 0;
  return type.dtype == DType::kBool ? 1 : 2 + static_cast<uint64_t>(type.dtype);
}

}  // namespace

Expr seal(Node node, std::optional<int> lanes) {
  uint64_t hash = hash_combine(static_cast<uint64_t>(node.op) << 8 | number_of(node.type),
                               node.integer ^ std::bit_cast<uint64_t>(node.number));
  if (node.op == Op::kVariable) {
    const uint64_t name = hash_bytes(node.name);
    hash = hash_combine(hash_combine(name, node.range.least), node.range.most);
    node.variables = uint64_t{1} << name % 64;
  }
  if (node.op == Op::kSize || node.last) {
    hash = hash_combine(hash, node.last ? node.last->hash : hash_bytes(node.name));
    hash = hash_combine(hash_combine(hash, node.range.least), node.range.most);
    node.is_open = true;
  }
  for (const Expr& arg : node.args) {
    node.is_open |= arg->is_open;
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
Expr::Expr(double number) : Expr(seal({.type = DType::kFloat32, .number = number})) {}

Expr Expr::boolean(bool value) {
  static const Expr kValues[] = {seal({.type = DType::kBool}), seal({.type = DType::kBool, .integer = 1})};
  return kValues[value ? 1 : 0];
}

bool Expr::operator==(const Expr& other) const { return node_->hash == other->hash; }

Expr variable(std::string name, Range range) {
  if (range.least == range.most) return range.least;
  return seal({.op = Op::kVariable, .name = std::move(name), .range = range});
}

Expr value_variable(std::string name, DType dtype, int lanes) {
  return seal({.op = Op::kVariable, .type = dtype, .name = std::move(name)}, lanes);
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
  return both_indices(a, b) ? index_product(a, b) : arithmetic(Op::kMul, a, b);
}

Expr operator/(const Expr& a, const Expr& b) {
  if (!both_indices(a, b)) return value_quotient(a, b);
  return b->op == Op::kConstant ? floor_quotient(a, b->integer) : open_quotient(a, b);
}

Expr operator%(const Expr& index, const Expr& divisor) {
  expect(both_indices(index, divisor), "only indices have this remainder");
  return divisor->op == Op::kConstant ? floor_remainder(index, divisor->integer)
                                      : open_remainder(index, divisor);
}

Expr min(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? index_extreme(Op::kMin, a, b) : arithmetic(Op::kMin, a, b);
}

Expr max(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? index_extreme(Op::kMax, a, b) : arithmetic(Op::kMax, a, b);
}

Expr less(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? non_negative(affine_sum({b, a}, {1, -1}, -1)) : comparison(Op::kLess, a, b);
}

Expr at_least(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? non_negative(a - b) : comparison(Op::kLessEqual, b, a);
}

Expr equal(const Expr& a, const Expr& b) {
  return both_indices(a, b) ? all_of({at_least(a, b), at_least(b, a)}) : comparison(Op::kEqual, a, b);
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  expect(condition->type == DType::kBool, "a condition is a bool");
  auto [yes, no] = of_one_type(if_true, if_false);
  if (is_true(condition) || yes == no) return yes;
  if (is_false(condition)) return no;
  return seal(
      {.op = Op::kSelect,
       .type = yes->type,
       .args = {condition, yes, no},
       .range = {std::min(yes->range.least, no->range.least), std::max(yes->range.most, no->range.most)}});
}

Expr table(std::shared_ptr<const std::vector<double>> numbers, const Expr& index) {
  if (index->op == Op::kConstant) {
    const double entry = numbers->at(index->integer);
    return entry == 0 ? structural_zero() : entry;
  }
  return seal({.op = Op::kTable, .type = DType::kFloat32, .args = {index}, .numbers = std::move(numbers)});
}

Expr load(TensorId tensor, const std::vector<Expr>& indices, const Expr& guard, const Expr& fill) {
  if (is_false(guard)) return fill;
  Node node{
      .op = Op::kLoad,
      .type = fill->type,
      .integer = tensor,
      .args = {guard, is_true(guard) && !is_structural_zero(fill) ? structural_zero(fill->dtype()) : fill}};
  node.args.insert(node.args.end(), indices.begin(), indices.end());
  return seal(std::move(node));
}

Expr with_cast_apart(const Expr& old, DType of_tensor) {
  const bool is_wide = old->dtype() == DType::kWord && size_of(of_tensor) < size_of(DType::kWord);
  std::vector<Expr> indices = old->indices();
  std::vector<Expr> elements;
  for (int i = 0; i < (is_wide ? size_of(DType::kWord) / size_of(of_tensor) : 1); ++i) {
    if (i > 0) indices.back() = indices.back() + 1;
    elements.push_back(load(old->tensor(), indices, old->guard(), structural_zero(of_tensor)));
  }
  return select(old->guard(), is_wide ? word_of(elements, of_tensor) : cast(elements[0], old->dtype()),
                old->fill());
}

Expr guarded(const Expr& old, const Expr& condition) {
  return load(old->tensor(), old->indices(), all_of({old->guard(), condition}), old->fill());
}

Expr shuffle(const Expr& first, const Expr& second, std::vector<int64_t> picks) {
  if (first->lanes == 1 && first == second) return first;
  const int lanes = static_cast<int>(picks.size());
  return seal(
      {.op = Op::kShuffle, .type = first->type, .args = {first, second}, .integers = std::move(picks)},
      lanes);
}

Expr horizontal(Reduction reduction, const Expr& vector) {
  if (vector->lanes == 1) return vector;
  return seal({.op = Op::kHorizontal,
               .type = vector->type,
               .integer = static_cast<int64_t>(reduction),
               .args = {vector}},
              1);
}

Expr with_args(const Expr& expr, const std::vector<Expr>& args) {
  switch (expr->op) {
    case Op::kConstant:
    case Op::kVariable:
    case Op::kSize:
    case Op::kLane: return expr;
    case Op::kProduct: return std::accumulate(args.begin() + 1, args.end(), args[0], index_product);
    case Op::kQuotient: return args[1]->range.most < 1 ? args[0] : args[0] / args[1];
    case Op::kModulo: return args[1]->range.most < 1 ? Expr(0) : args[0] % args[1];
    case Op::kAffine: return affine_sum(args, expr->integers, expr->integer);
    case Op::kFloorDiv: return floor_quotient(args[0], expr->integer);
    case Op::kFloorMod: return floor_remainder(args[0], expr->integer);
    case Op::kMin: return min(args[0], args[1]);
    case Op::kMax: return max(args[0], args[1]);
    case Op::kNonNegative: return non_negative(args[0]);
    case Op::kLess:
    case Op::kLessEqual:
    case Op::kEqual: return comparison(expr->op, args[0], args[1]);
    case Op::kNot: return logical_not(args[0]);
    case Op::kAll: return all_of(args);
    case Op::kSelect: return select(args[0], args[1], args[2]);
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kPower:
    case Op::kRemainder:
    case Op::kBitAnd:
    case Op::kBitOr:
    case Op::kBitXor:
    case Op::kShiftLeft:
    case Op::kShiftRight:
    case Op::kDiv: return arithmetic(expr->op, args[0], args[1]);
    case Op::kFunction: return call(static_cast<Function>(expr->integer), args[0]);
    case Op::kCast: return conversion(args[0], static_cast<DType>(expr->integer));
    case Op::kBitCast: return bit_cast(args[0], expr->dtype());
    case Op::kToIndex: return whole_part(args[0], expr->range);
    case Op::kDot: return dot(instruction_of(expr), args);
    case Op::kQuantize:
      return quantize(args[0], args[1], expr->dtype(), static_cast<Magnitude>(expr->integer));
    case Op::kTable: return table(expr->numbers, args[0]);
    case Op::kLoad: return load(expr->tensor(), {args.begin() + 2, args.end()}, args[0], args[1]);
    case Op::kShuffle: return shuffle(args[0], args[1], expr->integers);
    case Op::kHorizontal: return horizontal(static_cast<Reduction>(expr->integer), args[0]);
  }
  bug("unknown operation");
}

std::optional<int64_t> constant_index(const Expr& expr) {
  if (expr->op != Op::kConstant || !expr->is_index()) return std::nullopt;
  return expr->integer;
}

bool is_true(const Expr& condition) { return condition->op == Op::kConstant && condition->integer != 0; }
bool is_false(const Expr& condition) { return condition->op == Op::kConstant && condition->integer == 0; }

}  // namespace autotune
