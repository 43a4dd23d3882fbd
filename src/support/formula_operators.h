// What Python's operators do to numbers, strings and lists.
#pragma once

#include <string>
#include <string_view>

#include "support/json.h"

namespace autotune::python {

// Thrown where Python would raise an exception. The evaluator knows the place.
struct Mistake {
  std::string cause;
};

// Bounds what one evaluation makes. Both throw past the bound.
class Meter {
 public:
  virtual ~Meter() = default;
  virtual void spend(double elements) = 0;
  virtual void pay_for(const Json& copy) = 0;
};

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kBitAnd,
  kBitOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kInvert,
  kAnd,
  kOr,
  kNot,
  kLess,
  kAtMost,
  kGreater,
  kAtLeast,
  kEqual,
  kUnequal,
  kIn,
  kNotIn
};

Operator operator_spelled(std::string_view text);

bool is_true(const Json& value);
// Whether it is an integer or a bool.
bool is_integral(const Json& value);
double number_of(const Json& value);
// A whole float counts too.
int64_t integer_of(const Json& value);
const std::string& string_of(const Json& value);
// A list's elements, or a string's characters.
Json::Array items_of(const Json& value, Meter& meter);
Json whole_if_exact(double number);
// Refuses infinity and NaN.
Json finite_float(double number);

Json apply(Operator operation, const Json& operand);
Json apply(Operator operation, const Json& left, const Json& right, Meter& meter);
bool are_related(Operator relation, const Json& left, const Json& right);
Json element(const Json& sequence, const Json& index);
// A bound that is left out is null.
Json slice(const Json& sequence, const Json& start, const Json& stop, const Json& step, Meter& meter);

}  // namespace autotune::python
