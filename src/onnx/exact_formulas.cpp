#include "onnx/exact_formulas.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/traverse.h"
#include "onnx/float_ranks.h"
#include "onnx/short_formulas.h"

namespace autotune::graph {
namespace {

// Beyond it, the arithmetic of ranges may overflow.
constexpr int64_t kLargestFormula = int64_t{1} << 60;
constexpr int64_t kFinestFraction = 1 << 12;

bool is_within(const Dim& dim, int64_t bound) { return dim.least() >= -bound && dim.most() <= bound; }

bool fits_type(const Dim& dim, DType dtype) {
  if (is_unsigned(dtype) && dim.least() < 0) return false;
  return is_within(dim, size_of(dtype) == 8 ? kLargestFormula : (int64_t{1} << (8 * size_of(dtype) - 1)) - 1);
}

// A quarter of the whole numbers that the type holds. So a rounded quotient, even with a whole number added,
// never crosses a whole number.
int64_t largest_numerator(DType dtype) { return int64_t{1} << (dtype == DType::kFloat64 ? 51 : 22); }

Dim quotient_towards_zero(const Dim& a, const Dim& positive) {
  return Dim(select(at_least(a, 0), a / positive, -(-a / positive)));
}

// A remainder is spelled a - a / b * b, which says nothing of its range.
Dim difference_or_remainder(const Dim& a, const Dim& b) {
  for (const Expr& part : parts_of(b, Op::kFloorDiv)) {
    if (b == a / part->integer * part->integer) return a % part->integer;
  }
  for (const Expr& part : parts_of(b, Op::kQuotient)) {
    if (!is_formula(part)) continue;
    if (const Dim divisor(part->args[1]); divisor.least() > 0 && b == a / divisor * divisor)
      return a % divisor;
  }
  return a - b;
}

Expr compared(Op op, const Dim& a, const Dim& b) {
  if (a.most() < b.least()) return Expr::boolean(op != Op::kEqual);
  if (a.least() > b.most()) return Expr::boolean(false);
  return op == Op::kLess ? less(a, b) : op == Op::kLessEqual ? at_least(b, a) : equal(a, b);
}

// Of a bool or an integer whose parts are rewritten already.
std::optional<Dim> integer_formula(const Expr& value) {
  if (value->is_index()) return is_formula(value) ? std::optional(Dim(value)) : std::nullopt;
  if (is_float(value->dtype())) return std::nullopt;
  if (value->op == Op::kConstant) {
    const bool is_beyond_int64 = value->dtype() == DType::kUInt64 && value->integer < 0;
    return is_beyond_int64 ? std::nullopt : std::optional(Dim(value->integer));
  }
  if (value->dtype() == DType::kBool)
    return is_formula(value) ? std::optional(Dim(select(value, Expr(1), Expr(0)))) : std::nullopt;
  if (value->op != Op::kCast || !value->args[0]->is_index()) return std::nullopt;
  const std::optional<Dim> source = integer_formula(value->args[0]);
  return source && fits_type(*source, value->dtype()) ? source : std::nullopt;
}

class FormulaFinder {
 public:
  Expr rewritten(const Expr& value) {
    if (value->args.empty() || is_formula(value)) return value;
    if (const auto found = rewritten_.find(value->hash); found != rewritten_.end()) return found->second;
    std::vector<Expr> args;
    for (const Expr& arg : value->args) args.push_back(rewritten(arg));
    const std::optional<Expr> exact = exact_form(*value, args);
    return rewritten_[value->hash] = exact ? *exact : with_args(value, args);
  }

  std::optional<Dim> whole(const Expr& value) {
    if (!is_float(value->dtype())) return integer_formula(value);
    const std::optional<Fraction> x = fraction(value);
    if (!x || !x->numerator.is_multiple_of(x->denominator)) return std::nullopt;
    return x->numerator / x->denominator;
  }

 private:
  // A float: the very number, or the nearest to it.
  struct Fraction {
    Dim numerator;
    Dim denominator = 1;  // positive
    bool is_rounded = false;

    bool is_whole() const { return denominator == 1; }
  };

  std::optional<Expr> exact_form(const Node& node, const std::vector<Expr>& args) {
    if (node.op == Op::kToIndex) return integer_formula(args[0]);
    if (node.op == Op::kLess || node.op == Op::kLessEqual || node.op == Op::kEqual)
      return comparison_form(node.op, args[0], args[1]);
    if (node.is_index() || node.dtype() == DType::kBool) return std::nullopt;
    if (is_float(node.dtype()) && (node.op != Op::kCast || is_float(args[0]->dtype()))) return std::nullopt;
    std::optional<Dim> result = integer_result(node.op, args);
    if (result) result = shortened(*result);
    if (!result || is_too_long(*result) || !(is_float(node.dtype()) || fits_type(*result, node.dtype())))
      return std::nullopt;
    return cast(*result, is_float(node.dtype()) ? static_cast<DType>(node.integer) : node.dtype());
  }

  std::optional<Dim> integer_result(Op op, const std::vector<Expr>& args) {
    if (op == Op::kCast && is_float(args[0]->dtype())) {
      const std::optional<Fraction> x = fraction(args[0]);
      return x ? std::optional(quotient_towards_zero(x->numerator, x->denominator)) : std::nullopt;
    }
    if (op == Op::kCast) return integer_formula(args[0]);
    if (args.size() < 2) return std::nullopt;
    const std::optional<Dim> a = integer_formula(args[args.size() - 2]), b = integer_formula(args.back());
    if (!a || !b) return std::nullopt;
    if (op == Op::kMin || op == Op::kMax) return op == Op::kMin ? min(*a, *b) : max(*a, *b);
    if (op == Op::kSelect && (is_true(args[0]) || is_false(args[0]))) return is_true(args[0]) ? a : b;
    if (!is_within(*a, kLargestFormula) || !is_within(*b, kLargestFormula)) return std::nullopt;
    switch (op) {
      case Op::kAdd: return *a + *b;
      case Op::kSub: return difference_or_remainder(*a, *b);
      case Op::kMul: return *a * *b;
      case Op::kDiv:
        if (b->least() >= 0 && b->most() > 0) return quotient_towards_zero(*a, *b);
        return b->most() < 0 ? std::optional(-quotient_towards_zero(*a, -*b)) : std::nullopt;
      case Op::kSelect: return chosen(args[0], *a, *b);
      default: return std::nullopt;
    }
  }

  static std::optional<Dim> chosen(const Expr& condition, const Dim& a, const Dim& b) {
    if (!is_formula(condition)) return std::nullopt;
    if (condition == equal(b, a)) return b;
    return Dim(select(condition, a, b));
  }

  std::optional<Expr> comparison_form(Op op, const Expr& left, const Expr& right) {
    if (!is_float(left->dtype())) {
      const std::optional<Dim> a = integer_formula(left), b = integer_formula(right);
      return a && b ? std::optional(compared(op, *a, *b)) : std::nullopt;
    }
    if (const std::optional<Dim> x = rank_formula(left), y = rank_formula(right); x && y)
      return all_of({compared(op, *x, *y), is_rank_of_number(*x), is_rank_of_number(*y)});
    const std::optional<Fraction> a = fraction(left), b = fraction(right);
    // A cast to an integer first compares with the ends of its type, and with itself for a NaN.
    const auto is_far = [](const Expr& x) {
      return x->op == Op::kConstant &&
             std::abs(x->number) > static_cast<double>(largest_numerator(x->dtype()));
    };
    if (a && is_far(right)) return compared(op, 0, right->number > 0 ? 1 : -1);
    if (b && is_far(left)) return compared(op, left->number > 0 ? 1 : -1, 0);
    if (!a || !b) return std::nullopt;
    if (left == right) return Expr::boolean(op != Op::kLess);
    if ((a->is_rounded && !b->is_whole()) || (b->is_rounded && !a->is_whole())) return std::nullopt;
    return compared(op, a->numerator * b->denominator, b->numerator * a->denominator);
  }

  std::optional<Fraction> fraction(const Expr& value) {
    if (const auto found = fractions_.find(value->hash); found != fractions_.end()) return found->second;
    std::optional<Fraction> x = unchecked_fraction(value);
    const int64_t bound = largest_numerator(value->dtype());
    if (x && !(is_within(x->numerator, bound) && is_within(x->denominator, bound))) x.reset();
    return fractions_[value->hash] = x;
  }

  std::optional<Fraction> unchecked_fraction(const Expr& value) {
    switch (value->op) {
      case Op::kConstant: return constant_fraction(value);
      case Op::kCast: return cast_fraction(value);
      case Op::kFunction: return floor_or_ceiling(static_cast<Function>(value->integer), value->args[0]);
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul:
      case Op::kDiv:
      case Op::kMin:
      case Op::kMax: {
        const std::optional<Fraction> a = fraction(value->args[0]), b = fraction(value->args[1]);
        return a && b ? combined_fraction(value->op, *a, *b) : std::nullopt;
      }
      case Op::kSelect: {
        const std::optional<Dim> a = whole(value->args[1]), b = whole(value->args[2]);
        const std::optional<Dim> result = a && b ? chosen(value->args[0], *a, *b) : std::nullopt;
        return result ? std::optional(Fraction{*result}) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  static std::optional<Fraction> constant_fraction(const Expr& value) {
    const double number =
        value->dtype() == DType::kFloat64 ? value->number : static_cast<float>(value->number);
    for (int64_t denominator = 1; denominator <= kFinestFraction; denominator *= 2) {
      const double numerator = number * static_cast<double>(denominator);
      if (std::abs(numerator) < 0x1p53 && numerator == std::floor(numerator))
        return Fraction{static_cast<int64_t>(numerator), denominator};
    }
    return std::nullopt;
  }

  std::optional<Fraction> cast_fraction(const Expr& value) {
    const Expr& source = value->args[0];
    if (const auto dtype = static_cast<DType>(value->integer); is_short_float(dtype)) {
      const std::optional<Dim> number = whole(source);
      const bool is_held = number && is_within(*number, dtype == DType::kFloat16 ? 2048 : 256);
      return is_held ? std::optional(Fraction{*number}) : std::nullopt;
    }
    if (is_float(source->dtype())) return fraction(source);
    const std::optional<Dim> number = integer_formula(source);
    return number ? std::optional(Fraction{*number}) : std::nullopt;
  }

  std::optional<Fraction> floor_or_ceiling(Function function, const Expr& argument) {
    const std::optional<Fraction> x = fraction(argument);
    if (x && function == Function::kFloor) return Fraction{x->numerator / x->denominator};
    if (x && function == Function::kCeil) return Fraction{ceil_div(x->numerator, x->denominator)};
    return std::nullopt;
  }

  static std::optional<Fraction> combined_fraction(Op op, const Fraction& a, const Fraction& b) {
    const bool is_rounded = a.is_rounded || b.is_rounded;
    if (is_rounded && (op == Op::kMul || op == Op::kDiv || !(a.is_whole() || b.is_whole())))
      return std::nullopt;
    if (op == Op::kMul) return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
    const Dim x = a.numerator * b.denominator, y = b.numerator * a.denominator;
    if (op != Op::kDiv) {
      const Dim result = op == Op::kAdd   ? x + y
                         : op == Op::kSub ? x - y
                         : op == Op::kMin ? min(x, y)
                                          : max(x, y);
      return Fraction{result, a.denominator * b.denominator, is_rounded};
    }
    if (y.least() < 1) return std::nullopt;
    if (x.is_multiple_of(y)) return Fraction{x / y};
    return Fraction{x, y, !y.is_fixed() || (y.most() & (y.most() - 1)) != 0};
  }

  std::unordered_map<uint64_t, Expr> rewritten_;
  std::unordered_map<uint64_t, std::optional<Fraction>> fractions_;
};

}  // namespace

Expr with_exact_formulas(const Expr& value) { return FormulaFinder().rewritten(value); }

std::optional<Dim> whole_formula(const Expr& value) { return FormulaFinder().whole(value); }

}  // namespace autotune::graph
