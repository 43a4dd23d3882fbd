// The constructors of values. They fold constants as a kernel would calculate them, and drop an operation
// only where it changes no value at all.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/dot.h"
#include "ir/node.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {
namespace {

constexpr int kStructural = -1;

bool is_constant(const Expr& expr) { return expr->op == Op::kConstant; }

double rounded(double number, DType dtype) {
  if (dtype == DType::kFloat64) return number;
  auto single = static_cast<float>(number);
  round_to(dtype, {&single, 1});
  return single;
}

// Of a float constant, as a kernel holds it.
double held(const Expr& constant) { return rounded(constant->number, constant->dtype()); }

int64_t least_integer(DType dtype) {
  return is_unsigned(dtype) ? 0 : wrap_to(dtype, int64_t{1} << (8 * size_of(dtype) - 1));
}
int64_t most_integer(DType dtype) { return wrap_to(dtype, ~least_integer(dtype)); }

template <typename Number>
Number as_number(int64_t integer, DType dtype) {
  return dtype == DType::kUInt64 ? static_cast<Number>(static_cast<uint64_t>(integer))
                                 : static_cast<Number>(integer);
}

// Of a float whose whole part fits.
int64_t whole_bits(double number) {
  if (number >= 0x1p63 && number < 0x1p64) return static_cast<int64_t>(static_cast<uint64_t>(number));
  return std::abs(number) < 0x1p63 ? static_cast<int64_t>(number) : std::numeric_limits<int64_t>::min();
}

// A number in the text of a formula, or an index, in the type of the value beside it.
Expr adopted(const Expr& expr, DType dtype) {
  if (expr->is_index()) return cast(expr, dtype);
  if (expr->dtype() == dtype) return expr;
  expect(is_constant(expr) && expr->dtype() == DType::kFloat32, "values of two types meet");
  if (is_structural_zero(expr)) return structural_zero(dtype);
  if (is_float(dtype)) return constant(expr->number, dtype);
  expect(expr->number == std::trunc(expr->number), "a fraction meets an integer");
  if (expr->number <= as_number<double>(least_integer(dtype), dtype))
    return identity_of(Reduction::kMax, dtype);
  if (expr->number >= as_number<double>(most_integer(dtype), dtype))
    return identity_of(Reduction::kMin, dtype);
  return integer_constant(whole_bits(expr->number), dtype);
}

double fold_floats(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kPower: return std::pow(a, b);
    case Op::kRemainder: return std::fmod(a, b);
    case Op::kMin: return b < a || std::isnan(b) ? b : a;
    default: return b > a || std::isnan(b) ? b : a;
  }
}

template <typename Integer>
int64_t fold_integers(Op op, Integer a, Integer b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::kAdd: return static_cast<int64_t>(x + y);
    case Op::kSub: return static_cast<int64_t>(x - y);
    case Op::kMul: return static_cast<int64_t>(x * y);
    case Op::kDiv: return static_cast<int64_t>(a / b);
    case Op::kBitAnd: return static_cast<int64_t>(x & y);
    case Op::kBitOr: return static_cast<int64_t>(x | y);
    case Op::kBitXor: return static_cast<int64_t>(x ^ y);
    case Op::kShiftLeft: return static_cast<int64_t>(x << y % 64);
    case Op::kShiftRight: return static_cast<int64_t>(a >> y % 64);
    case Op::kMin: return static_cast<int64_t>(std::min(a, b));
    default: return static_cast<int64_t>(std::max(a, b));
  }
}

Expr fold(Op op, const Expr& a, const Expr& b) {
  const DType dtype = a->dtype();
  if (is_float(dtype)) return constant(fold_floats(op, held(a), held(b)), dtype);
  return integer_constant(dtype == DType::kUInt64 ? fold_integers<uint64_t>(op, a->integer, b->integer)
                                                  : fold_integers<int64_t>(op, a->integer, b->integer),
                          dtype);
}

// Whether `x op b` is x for every x. Adding +0 is not, as it turns -0 into +0.
bool is_neutral(Op op, const Expr& b) {
  if (!is_constant(b)) return false;
  switch (op) {
    case Op::kAdd:
    case Op::kSub:
      return is_number(b, 0) && (!is_float(b->dtype()) || std::signbit(b->number) == (op == Op::kAdd));
    case Op::kMin: return b == identity_of(Reduction::kMin, b->dtype());
    case Op::kMax: return b == identity_of(Reduction::kMax, b->dtype());
    case Op::kRemainder: return false;
    case Op::kBitAnd: return b->integer == wrap_to(b->dtype(), -1);
    case Op::kBitOr:
    case Op::kBitXor:
    case Op::kShiftLeft:
    case Op::kShiftRight: return b->integer == 0;
    default: return is_number(b, 1);
  }
}

template <typename Number>
bool compare(Op op, Number a, Number b) {
  return op == Op::kLess ? a < b : op == Op::kLessEqual ? a <= b : a == b;
}

// Whether it is a float32 that the 16-bit type holds exactly. A choice among such values is one too.
bool is_rounded_to(const Expr& value, DType dtype, int depth = 3) {
  if (value->type != DType::kFloat32) return false;
  if (is_constant(value)) return value->number == rounded(value->number, dtype);
  if (value->op == Op::kCast) return value->integer == static_cast<int64_t>(dtype);
  const auto holds = [&](const Expr& part) { return is_rounded_to(part, dtype, depth - 1); };
  return (value->op == Op::kMin || value->op == Op::kMax) && depth > 0 &&
         std::ranges::all_of(value->args, holds);
}

// A machine traps on a division by 0, and on that of the least integer by -1.
Expr integer_quotient(const Expr& a, const Expr& b) {
  const Expr by_zero = equal(b, 0);
  const Expr by_minus_one = is_unsigned(b->dtype()) ? Expr::boolean(false) : equal(b, -1);
  const Expr quotient = arithmetic(Op::kDiv, a, select(any_of({by_zero, by_minus_one}), 1, b));
  return select(by_zero, 0, select(by_minus_one, -a, quotient));
}

// Machines differ on what is out of range, so they never see it.
Expr float_to_integer(const Expr& x, DType dtype) {
  const DType wide = size_of(dtype) < 4 ? DType::kInt32 : dtype == DType::kUInt32 ? DType::kInt64 : dtype;
  const double end = std::exp2(8 * size_of(wide) - (is_unsigned(wide) ? 0 : 1));
  const Expr below =
      is_unsigned(wide) ? cast(cast(x, DType::kInt64), wide) : identity_of(Reduction::kMax, wide);
  const Expr within = select(less(is_unsigned(wide) ? -1 : -end, x), conversion(x, wide), below);
  return cast(select(less(x, end), within, select(equal(x, x), identity_of(Reduction::kMin, wide), 0)),
              dtype);
}

}  // namespace

std::pair<Expr, Expr> of_one_type(const Expr& a, const Expr& b) {
  if (a->type == b->type) return {a, b};
  const bool a_adopts = a->is_index() || (!b->is_index() && is_constant(a) && a->dtype() == DType::kFloat32);
  return a_adopts ? std::pair(adopted(a, b->dtype()), b) : std::pair(a, adopted(b, a->dtype()));
}

Expr arithmetic(Op op, const Expr& left, const Expr& right) {
  auto [a, b] = of_one_type(left, right);
  if (a->dtype() == DType::kBool) {
    expect(op == Op::kMin || op == Op::kMax, "bools have no arithmetic");
    return op == Op::kMin ? all_of({a, b}) : any_of({a, b});
  }
  if (op == Op::kAdd || op == Op::kMul) {
    if (is_structural_zero(a)) return op == Op::kAdd ? b : a;
    if (is_structural_zero(b)) return op == Op::kAdd ? a : b;
  }
  if (is_constant(a) && is_constant(b)) return fold(op, a, b);
  // Of two zeros, min and max give the first.
  const bool commutes =
      op == Op::kAdd || op == Op::kMul || ((op == Op::kMin || op == Op::kMax) && !is_number(a, 0));
  if (commutes && is_constant(a)) std::swap(a, b);
  if (is_neutral(op, b)) return a;
  if (op == Op::kMax && is_number(b, 0) && !std::signbit(b->number) && a->op == Op::kCast) {
    // A ReLU goes before the rounding, which a store then does for nothing. What rounds to -0 passes, as -0
    // would.
    if (const auto to = static_cast<DType>(a->integer); is_short_float(to))
      return conversion(select(less(a->args[0], -least_positive(to) / 2), b, a->args[0]), to);
  }
  return seal({.op = op, .type = a->type, .args = {a, b}});
}

Expr comparison(Op op, const Expr& left, const Expr& right) {
  const auto [a, b] = of_one_type(left, right);
  const DType dtype = a->dtype();
  if (dtype == DType::kBool) return comparison(op, cast(a, DType::kUInt8), cast(b, DType::kUInt8));
  if (is_constant(a) && is_constant(b)) {
    if (is_float(dtype)) return Expr::boolean(compare(op, held(a), held(b)));
    return Expr::boolean(dtype == DType::kUInt64 ? compare<uint64_t>(op, a->integer, b->integer)
                                                 : compare<int64_t>(op, a->integer, b->integer));
  }
  return seal({.op = op, .type = DType::kBool, .args = {a, b}});
}

Expr conversion(const Expr& value, DType dtype) {
  if (is_structural_zero(value)) return structural_zero(dtype);
  if (is_constant(value)) {
    const DType from = value->dtype();
    if (!is_float(dtype))
      return integer_constant(is_float(from) ? whole_bits(held(value)) : value->integer, dtype);
    if (is_float(from)) return constant(held(value), dtype);
    return constant(dtype == DType::kFloat64 ? as_number<double>(value->integer, from)
                                             : as_number<float>(value->integer, from),
                    dtype);
  }
  return seal({.op = Op::kCast, .type = dtype, .integer = static_cast<int64_t>(dtype), .args = {value}});
}

Expr constant(double number, DType dtype) {
  if (!is_float(dtype)) return cast(constant(number, DType::kFloat64), dtype);
  return seal({.type = dtype, .number = rounded(number, dtype)});
}

Expr integer_constant(int64_t integer, DType dtype) {
  if (is_float(dtype)) return conversion(integer, dtype);
  return seal({.type = dtype, .integer = wrap_to(dtype, integer)});
}

Expr constant_at(DType dtype, const std::byte* element) {
  return is_float(dtype) ? constant(decode_one(dtype, element), dtype)
                         : integer_constant(decode_integer(dtype, element), dtype);
}

// The mark is in the field that the constant's type leaves free.
Expr structural_zero(DType dtype) {
  if (dtype == DType::kBool) return Expr::boolean(false);
  return is_float(dtype) ? seal({.type = dtype, .integer = kStructural})
                         : seal({.type = dtype, .number = kStructural});
}

bool is_structural_zero(const Expr& expr) {
  return is_constant(expr) &&
         (is_float(expr->dtype()) ? expr->integer == kStructural : expr->number == kStructural);
}

bool is_number(const Expr& expr, double number) {
  if (!is_constant(expr) || expr->is_index()) return false;
  return (is_float(expr->dtype()) ? expr->number : as_number<double>(expr->integer, expr->dtype())) == number;
}

Expr value_quotient(const Expr& left, const Expr& right) {
  const auto [a, b] = of_one_type(left, right);
  return is_integer(a->dtype()) ? integer_quotient(a, b) : arithmetic(Op::kDiv, a, b);
}

Expr pow(const Expr& base, const Expr& exponent) {
  const auto [a, b] = of_one_type(base, exponent);
  expect(is_float(a->dtype()), "pow is for floats");
  return arithmetic(Op::kPower, a, b);
}

Expr fmod(const Expr& a, const Expr& b) {
  expect(is_float(of_one_type(a, b).first->dtype()), "fmod is for floats");
  return arithmetic(Op::kRemainder, a, b);
}

Expr bitwise(Op op, const Expr& a, const Expr& b) {
  const Type type = of_one_type(a, b).first->type;
  expect(!type.is_index && is_integer(type.dtype), "bitwise operations are for integer values");
  return arithmetic(op, a, b);
}

Expr bit_cast(const Expr& value, DType dtype) {
  const DType from = value->dtype();
  expect(!value->is_index() && size_of(from) == size_of(dtype) && !is_short_float(dtype),
         "a bit cast is between values of one size, as registers hold them");
  if (is_float(from) == is_float(dtype)) return cast(value, dtype);
  if (value->op == Op::kBitCast) return cast(value->args[0], dtype);
  if (!is_constant(value))
    return seal({.op = Op::kBitCast, .type = dtype, .integer = static_cast<int64_t>(dtype), .args = {value}});
  std::byte element[sizeof(double)];
  is_float(from) ? encode_one(from, value->number, element) : encode_integer(from, value->integer, element);
  return constant_at(dtype, element);
}

Expr logical_not(const Expr& condition) {
  if (is_constant(condition)) return Expr::boolean(is_false(condition));
  if (condition->op == Op::kNot) return condition->args[0];
  if (condition->op == Op::kNonNegative) return less(condition->args[0], 0);
  return seal({.op = Op::kNot, .type = DType::kBool, .args = {condition}});
}

Expr any_of(const std::vector<Expr>& conditions) {
  std::vector<Expr> opposites;
  for (const Expr& condition : conditions) opposites.push_back(logical_not(condition));
  return logical_not(all_of(opposites));
}

Expr call(Function function, const Expr& argument) {
  const Expr x = argument->is_index() ? cast(argument, DType::kFloat32) : argument;
  if (!is_float(x->dtype())) {
    expect(function == Function::kAbs, "this function is for floats");
    return is_unsigned(x->dtype()) ? x : max(x, -x);
  }
  if (is_constant(x)) return constant(apply(function, held(x)), x->dtype());
  return seal({.op = Op::kFunction, .type = x->type, .integer = static_cast<int64_t>(function), .args = {x}});
}

Expr cast(const Expr& value, DType dtype) {
  if (is_short_float(dtype)) {
    return is_rounded_to(value, dtype) ? value : conversion(cast(value, DType::kFloat32), dtype);
  }
  if (value->type == dtype) return value;
  if (dtype == DType::kBool) return logical_not(equal(value, 0));
  // Whoever makes a table of integers knows that they fit.
  const bool may_not_fit = is_float(value->dtype()) && is_integer(dtype) && value->op != Op::kTable;
  return may_not_fit ? float_to_integer(value, dtype) : conversion(value, dtype);
}

Expr rounded(const Expr& x) {
  const Expr below = call(Function::kFloor, x);
  const Expr is_odd = less(call(Function::kFloor, below * 0.5), below * 0.5);
  return select(select(is_odd, at_least(x - below, 0.5), less(0.5, x - below)), call(Function::kCeil, x),
                below);
}

Expr quantize(const Expr& x, const Expr& zero_point, DType dtype, Magnitude magnitude) {
  expect(x->type == DType::kFloat32 && is_integer(dtype) && size_of(dtype) <= 2,
         "a float32 is quantised to an integer of 8 or 16 bits");
  const Expr node = seal({.op = Op::kQuantize,
                          .type = dtype,
                          .integer = static_cast<int64_t>(magnitude),
                          .args = {x, cast(zero_point, DType::kInt32)}});
  return is_constant(x) && is_constant(zero_point) ? expansion_of(node) : node;
}

Expr whole_part(const Expr& value, Range range) {
  if (range.least == range.most) return range.least;
  if (is_constant(value)) return value->integer;
  return seal({.op = Op::kToIndex, .args = {value}, .integers = {range.least, range.most}, .range = range});
}

Expr to_index(const Expr& value, Range range) {
  if (value->is_index()) return min(max(value, range.least), range.most);
  return whole_part(min(max(cast(value, DType::kInt64), range.least), range.most), range);
}

Expr identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kSum) return structural_zero(dtype);
  if (reduction == Reduction::kProduct) return integer_constant(1, dtype);
  if (is_float(dtype)) return constant(reduction == Reduction::kMax ? -kInfinity : kInfinity, dtype);
  return integer_constant(reduction == Reduction::kMax ? least_integer(dtype) : most_integer(dtype), dtype);
}

Op operation_of(Reduction reduction) {
  constexpr Op kOps[] = {Op::kAdd, Op::kMax, Op::kMin, Op::kMul};
  return kOps[static_cast<int>(reduction)];
}

Expr combine(Reduction reduction, const Expr& a, const Expr& b) {
  return arithmetic(operation_of(reduction), a, b);
}

}  // namespace autotune
