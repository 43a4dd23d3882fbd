#include "ir/dim.h"

#include <algorithm>
#include <unordered_map>

#include "ir/node.h"
#include "ir/polynomial.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace autotune {
namespace {

// Below the end of an int64, where the ranges of formulas stop.
constexpr int64_t kLargestFormula = int64_t{1} << 62;

[[noreturn]] void refuse_overflow(const Dim& a, const char* sign, const Dim& b) {
  throw InputError(fmt::format("a size overflows: {} {} {}", a, sign, b));
}

Dim unless_overflowed(const Expr& result, const Dim& a, const char* sign, const Dim& b) {
  if (result->range.least < -kLargestFormula || result->range.most > kLargestFormula)
    refuse_overflow(a, sign, b);
  return Dim(result);
}

[[noreturn]] void refuse_open(const std::string& cause, const Expr& formula) {
  std::vector<std::string> names;
  for (const OpenSize& size : sizes_of(formula)) names.push_back(size.name);
  throw NeedsFixedSize(cause, fmt::format("give {} one value, not a range", joined(names, " and ")));
}

// Formulas are evaluated far more often than they are built.
int64_t value_of_formula(const Expr& formula, const SizeValues& values) {
  const auto arg = [&](size_t i) { return value_of_formula(formula->args[i], values); };
  int64_t result = formula->op == Op::kAffine ? formula->integer : 1;
  switch (formula->op) {
    case Op::kConstant: return formula->integer;
    case Op::kSize: {
      const auto found = values.find(formula->name);
      expect(found != values.end(), "a size has no value");
      return found->second;
    }
    case Op::kAffine:
      for (size_t i = 0; i < formula->args.size(); ++i)
        result = saturated_sum(result, saturated_product(formula->integers[i], arg(i)));
      return result;
    case Op::kAll:
    case Op::kProduct:
      for (size_t i = 0; i < formula->args.size(); ++i) result = saturated_product(result, arg(i));
      return result;
    case Op::kFloorDiv: return floor_div(arg(0), formula->integer);
    case Op::kFloorMod: return floor_mod(arg(0), formula->integer);
    case Op::kQuotient: return floor_div(arg(0), std::max<int64_t>(arg(1), 1));
    case Op::kModulo: return floor_mod(arg(0), std::max<int64_t>(arg(1), 1));
    case Op::kMin: return std::min(arg(0), arg(1));
    case Op::kMax: return std::max(arg(0), arg(1));
    case Op::kNonNegative: return arg(0) >= 0 ? 1 : 0;
    case Op::kNot: return 1 - arg(0);
    case Op::kSelect: return arg(arg(0) != 0 ? 1 : 2);
    default: bug("a formula depends on more than sizes");
  }
}

std::vector<int64_t> each_of(const Dims& dims, const auto& number) {
  std::vector<int64_t> numbers(dims.size());
  std::ranges::transform(dims, numbers.begin(), number);
  return numbers;
}

}  // namespace

Dim::Dim(const OpenSize& size)
    : Dim(size.range.least == size.range.most
              ? Expr(size.range.least)
              : seal({.op = Op::kSize, .name = size.name, .range = size.range})) {}

Dim::Dim(const Expr& index) {
  expect(index->is_index() && index->lanes == 1, "an extent is one index");
  if (index->range.least == index->range.most) {
    number_ = index->range.least;
  } else {
    formula_ = index;
  }
}

int64_t Dim::fixed() const {
  if (formula_) refuse_open(fmt::format("it needs a fixed size in place of {}", *this), formula_);
  return number_;
}

int64_t Dim::at(const SizeValues& values) const {
  return formula_ ? value_of_formula(formula_, values) : number_;
}

bool Dim::is_multiple_of(const Dim& divisor) const {
  return divisor != 0 && divisor.least() >= 0 && *this % divisor == 0;
}

Dim Dim::plus(const Dim& other, int64_t sign) const {
  const char* spelled = sign > 0 ? "+" : "-";
  if (formula_ || other.formula_)
    return unless_overflowed(affine_sum({*this, other}, {1, sign}, 0), *this, spelled, other);
  int64_t sum = 0;
  if (sign > 0 ? __builtin_add_overflow(number_, other.number_, &sum)
               : __builtin_sub_overflow(number_, other.number_, &sum))
    refuse_overflow(*this, spelled, other);
  return sum;
}

Dim Dim::times(const Dim& other) const {
  if (formula_ || other.formula_) return unless_overflowed(index_product(*this, other), *this, "x", other);
  int64_t product = 0;
  if (__builtin_mul_overflow(number_, other.number_, &product)) refuse_overflow(*this, "x", other);
  return product;
}

Dim Dim::over(const Dim& divisor) const {
  if (divisor.most() <= 1) return *this;
  return formula_ || divisor.formula_ ? Dim(Expr(*this) / Expr(divisor))
                                      : floor_div(number_, divisor.number_);
}

Dim Dim::modulo(const Dim& divisor) const {
  if (divisor.most() <= 1) return 0;
  return formula_ || divisor.formula_ ? Dim(Expr(*this) % Expr(divisor))
                                      : floor_mod(number_, divisor.number_);
}

Dim Dim::extreme(Op min_or_max, const Dim& other) const {
  if (most() <= other.least()) return min_or_max == Op::kMin ? *this : other;
  if (other.most() <= least()) return min_or_max == Op::kMin ? other : *this;
  return Dim(index_extreme(min_or_max, *this, other));
}

bool Dim::is_same(const Dim& other) const { return is_fixed() == other.is_fixed() && hash() == other.hash(); }

bool Dim::is_below(const Dim& other) const {
  if (most() < other.least()) return true;
  if (least() >= other.most()) return false;
  const Expr condition = less(*this, other);
  if (condition->op != Op::kConstant)
    refuse_open(fmt::format("it needs to know whether {} is less than {}", *this, other), condition);
  return is_true(condition);
}

std::vector<int64_t> fixed(const Dims& dims) { return each_of(dims, &Dim::fixed); }
std::vector<int64_t> upper_ends(const Dims& dims) { return each_of(dims, &Dim::most); }

std::vector<int64_t> values_at(const Dims& dims, const SizeValues& values) {
  return each_of(dims, [&](const Dim& dim) { return dim.at(values); });
}

bool are_fixed(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_fixed); }

Dim product_of(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product *= dim;
  return product;
}

Expr counter(std::string name, const Dim& extent) {
  const Range range{0, std::max<int64_t>(extent.most() - 1, 0)};
  if (extent.is_fixed() || range.most == 0) return variable(std::move(name), range);
  return seal({.op = Op::kVariable, .name = std::move(name), .range = range, .last = extent - 1});
}

bool is_formula(const Expr& expr) {
  if (expr->variables != 0 || expr->lanes > 1) return false;
  if (expr->op == Op::kConstant) return expr->is_index() || expr->dtype() == DType::kBool;
  const bool is_logic = expr->op == Op::kNonNegative || expr->op == Op::kAll || expr->op == Op::kNot;
  return (is_logic || (expr->is_index() && expr->op != Op::kToIndex)) &&
         std::ranges::all_of(expr->args, is_formula);
}

bool holds_at(const Expr& condition, const SizeValues& values) {
  return value_of_formula(condition, values) != 0;
}

OpenSizes sizes_of(const Expr& expr) {
  OpenSizes sizes;
  if (!expr->is_open) return sizes;
  for (const Expr& size : parts_of(expr, Op::kSize)) sizes.push_back({size->name, size->range});
  std::ranges::sort(sizes, {}, &OpenSize::name);
  return sizes;
}

Expr with_sizes(const Expr& expr, const std::map<std::string, Dim>& sizes) {
  std::unordered_map<uint64_t, Expr> done;
  const auto replace = [&](const auto& self, const Expr& part) -> Expr {
    if (!part->is_open) return part;
    if (part->op == Op::kSize) return sizes.contains(part->name) ? Expr(sizes.at(part->name)) : part;
    if (const auto known = done.find(part->hash); known != done.end()) return known->second;
    if (part->last) return done[part->hash] = counter(part->name, Dim(self(self, part->last) + 1));
    std::vector<Expr> args;
    for (const Expr& arg : part->args) args.push_back(self(self, arg));
    return done[part->hash] = with_args(part, args);
  };
  return replace(replace, expr);
}

}  // namespace autotune
