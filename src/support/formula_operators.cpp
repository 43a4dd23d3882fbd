#include "support/formula_operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstring>
#include <limits>

#include "support/text.h"

namespace autotune::python {
namespace {

using enum Operator;

constexpr double kLargestExact = 0x1p53;
constexpr int64_t kLeastInteger = std::numeric_limits<int64_t>::min();
// In the order of Operator.
constexpr std::string_view kSpellings[] = {"+", "-",  "*",  "/",  "//", "%",   "**", "&",
                                           "|", "^",  "<<", ">>", "~",  "and", "or", "not",
                                           "<", "<=", ">",  ">=", "==", "!=",  "in", "not in"};

bool is_numeric(const Json& value) { return value.is_number() || value.is_bool(); }
bool is_sequence(const Json& value) { return value.is_array() || value.is_string(); }

int64_t length_of(const Json& sequence) {
  if (!is_sequence(sequence)) throw Mistake{fmt::format("this needs a list, not {}", sequence.kind())};
  return sequence.is_array() ? std::ssize(sequence.as_array()) : std::ssize(sequence.as_string());
}

std::optional<int64_t> integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return std::nullopt;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return std::nullopt;
  }
  return result;
}

// Nothing if the result is no integer of 64 bits.
std::optional<int64_t> integer_arithmetic(Operator operation, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (operation) {
    case kAdd: return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kSubtract: return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kMultiply: return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kPower: return b < 0 ? std::nullopt : integer_power(a, b);
    case kFloorDivide:
    case kModulo: {
      if (a == kLeastInteger && b == -1) return std::nullopt;
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return operation == kModulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
    }
    default: return std::nullopt;
  }
}

double float_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

double float_arithmetic(Operator operation, double a, double b) {
  switch (operation) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kFloorDivide: {
      const double rest = std::fmod(a, b);
      return std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    }
    case kModulo: return float_modulo(a, b);
    default: return std::pow(a, b);
  }
}

Json arithmetic(Operator operation, const Json& left, const Json& right) {
  const double a = number_of(left);
  const double b = number_of(right);
  if (b == 0 && operation >= kDivide && operation <= kModulo) throw Mistake{"this divides by zero"};
  if (is_integral(left) && is_integral(right)) {
    if (const auto exact = integer_arithmetic(operation, integer_of(left), integer_of(right))) return *exact;
  }
  return finite_float(float_arithmetic(operation, a, b));
}

Json on_bits(Operator operation, const Json& left, const Json& right) {
  for (const Json* side : {&left, &right}) {
    if (!is_integral(*side))
      throw Mistake{"this needs whole numbers, not " + printable(side->dump().substr(0, 60))};
  }
  const int64_t a = integer_of(left);
  const int64_t b = integer_of(right);
  if (operation < kShiftLeft) {
    const int64_t bits = operation == kBitAnd ? a & b : operation == kBitOr ? a | b : a ^ b;
    return left.is_bool() && right.is_bool() ? Json(bits != 0) : Json(bits);
  }
  if (b < 0) throw Mistake{"this shifts by a negative count"};
  if (operation == kShiftRight) return a >> std::min<int64_t>(b, 63);
  return a == 0 ? Json(0) : arithmetic(kMultiply, a, arithmetic(kPower, 2, b));
}

Json concatenated(const Json& left, const Json& right) {
  if (left.is_string()) return left.as_string() + string_of(right);
  if (!right.is_array()) throw Mistake{fmt::format("this needs a list, not {}", right.kind())};
  Json::Array both = left.as_array();
  std::ranges::copy(right.as_array(), std::back_inserter(both));
  return both;
}

Json repeated(const Json& sequence, const Json& count, Meter& meter) {
  const int64_t times =
      length_of(sequence) == 0 ? std::min<int64_t>(integer_of(count), 0) : integer_of(count);
  std::string text;
  Json::Array elements;
  for (int64_t i = 0; i < times; ++i) {
    meter.spend(1);
    meter.pay_for(sequence);
    if (sequence.is_string()) {
      text += sequence.as_string();
    } else {
      std::ranges::copy(sequence.as_array(), std::back_inserter(elements));
    }
  }
  return sequence.is_string() ? Json(text) : Json(elements);
}

bool are_equal(const Json& left, const Json& right) {
  if (left.is_array() && right.is_array())
    return std::ranges::equal(left.as_array(), right.as_array(), are_equal);
  const bool has_bool = (left.is_bool() && is_numeric(right)) || (right.is_bool() && is_numeric(left));
  return has_bool ? number_of(left) == number_of(right) : left == right;
}

std::partial_ordering order_of(const Json& left, const Json& right) {
  if (left.is_int() && right.is_int()) return left.as_int() <=> right.as_int();
  if (left.is_string() && right.is_string()) return left.as_string() <=> right.as_string();
  if (!left.is_array() || !right.is_array()) return number_of(left) <=> number_of(right);
  const Json::Array& a = left.as_array();
  const Json::Array& b = right.as_array();
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, are_equal);
  return in_a == a.end() || in_b == b.end() ? a.size() <=> b.size() : order_of(*in_a, *in_b);
}

bool is_in(const Json& item, const Json& sequence) {
  if (sequence.is_string()) {
    // Unlike std::string::find, it takes linear time.
    const std::string& part = string_of(item);
    return memmem(sequence.as_string().data(), sequence.as_string().size(), part.data(), part.size()) !=
           nullptr;
  }
  length_of(sequence);
  return std::ranges::any_of(sequence.as_array(), [&](const Json& other) { return are_equal(item, other); });
}

}  // namespace

Operator operator_spelled(std::string_view text) {
  return static_cast<Operator>(std::ranges::find(kSpellings, text) - std::begin(kSpellings));
}

bool is_true(const Json& value) {
  if (value.is_bool()) return value.as_bool();
  if (value.is_number()) return value.as_number() != 0;
  return is_sequence(value) && length_of(value) > 0;
}

bool is_integral(const Json& value) { return value.is_int() || value.is_bool(); }

double number_of(const Json& value) {
  if (value.is_bool()) return value.as_bool() ? 1 : 0;
  if (!value.is_number()) throw Mistake{fmt::format("this needs a number, not {}", value.kind())};
  return value.as_number();
}

int64_t integer_of(const Json& value) {
  if (value.is_int()) return value.as_int();
  const Json whole = whole_if_exact(number_of(value));
  if (!whole.is_int()) throw Mistake{"this needs a whole number, not " + value.dump()};
  return whole.as_int();
}

const std::string& string_of(const Json& value) {
  if (!value.is_string()) throw Mistake{fmt::format("this needs a string, not {}", value.kind())};
  return value.as_string();
}

Json::Array items_of(const Json& value, Meter& meter) {
  if (value.is_array()) return value.as_array();
  meter.spend(static_cast<double>(length_of(value)));
  Json::Array characters;
  for (const char c : value.as_string()) characters.emplace_back(std::string(1, c));
  return characters;
}

Json whole_if_exact(double number) {
  return number == std::floor(number) && std::abs(number) <= kLargestExact
             ? Json(static_cast<int64_t>(number))
             : Json::floating(number);
}

Json finite_float(double number) {
  if (!std::isfinite(number)) throw Mistake{"the result is out of range"};
  return Json::floating(number);
}

Json apply(Operator operation, const Json& operand) {
  if (operation == kNot) return !is_true(operand);
  if (operation == kInvert) return on_bits(kXor, operand, -1);
  return arithmetic(operation, 0, operand);
}

Json apply(Operator operation, const Json& left, const Json& right, Meter& meter) {
  if (operation == kAdd && is_sequence(left)) return concatenated(left, right);
  if (operation == kMultiply && is_sequence(left)) return repeated(left, right, meter);
  if (operation == kMultiply && is_sequence(right)) return repeated(right, left, meter);
  return operation <= kPower ? arithmetic(operation, left, right) : on_bits(operation, left, right);
}

bool are_related(Operator relation, const Json& left, const Json& right) {
  if (relation >= kIn) return is_in(left, right) == (relation == kIn);
  if (relation >= kEqual) return are_equal(left, right) == (relation == kEqual);
  const std::partial_ordering order = order_of(left, right);
  return relation == kLess      ? std::is_lt(order)
         : relation == kAtMost  ? std::is_lteq(order)
         : relation == kGreater ? std::is_gt(order)
                                : std::is_gteq(order);
}

Json element(const Json& sequence, const Json& index) {
  const int64_t length = length_of(sequence);
  const int64_t given = integer_of(index);
  if (given < -length || given >= length)
    throw Mistake{fmt::format("a list of {} has no element {}", length, given)};
  const auto at = static_cast<size_t>(given < 0 ? given + length : given);
  return sequence.is_array() ? sequence.as_array()[at] : Json(sequence.as_string().substr(at, 1));
}

Json slice(const Json& sequence, const Json& start, const Json& stop, const Json& step, Meter& meter) {
  const Json::Array items = items_of(sequence, meter);
  const int64_t length = std::ssize(items);
  const int64_t stride = step.is_null() ? 1 : std::clamp(integer_of(step), -length - 1, length + 1);
  if (stride == 0) throw Mistake{"the step of a slice cannot be zero"};
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto bound = [&](const Json& given, bool is_high) {
    if (given.is_null()) return is_high ? highest : lowest;
    const int64_t index = integer_of(given);
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const int64_t end = bound(stop, stride > 0);
  std::string text;
  Json::Array elements;
  for (int64_t i = bound(start, stride < 0); stride > 0 ? i < end : i > end; i += stride) {
    if (sequence.is_string()) {
      text += items[i].as_string();
    } else {
      elements.push_back(items[i]);
    }
  }
  return sequence.is_string() ? Json(text) : Json(elements);
}

}  // namespace autotune::python
