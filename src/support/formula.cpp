#include "support/formula.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/syntax.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Syntax::Kind;

constexpr double kLargestExact = 0x1p53;
constexpr int64_t kMaxElements = 1'000'000;  // made in one evaluation
constexpr int64_t kMaxSteps = 100'000'000;
constexpr int64_t kStepsOfElement = 4;  // that is put in a list

thread_local std::optional<int64_t> steps_left;

void take_steps(int64_t steps) {
  throw_if_interrupted();
  if (!steps_left) return;
  *steps_left -= steps;
  if (*steps_left >= 0) return;
  throw InputError(fmt::format("reading the workload's formulas takes more than {} steps", kMaxSteps),
                   "simplify them, or give a default that meets the constraints");
}

struct Mistake {
  size_t position = 0;
  std::string cause;
};

bool is_truthy(const Json& value) {
  if (value.is_bool()) return value.as_bool();
  if (value.is_number()) return value.as_number() != 0;
  return value.is_string() ? !value.as_string().empty() : !value.as_array().empty();
}

Json whole_if_exact(double number) {
  return number == std::floor(number) && std::abs(number) <= kLargestExact
             ? Json(static_cast<int64_t>(number))
             : Json(number);
}

enum Operation : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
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
  kMin,
  kMax,
  kAbs,
  kCeil,
  kFloor,
  kInt,
  kLog2,
  kLen,
  kSum,
  kProd,
  kList,
  kRange
};
// In that order.
const std::vector<std::string> kSpellings = {
    "+",    "-",     "*",   "/",    "//",  "%",   "**",   "and",  "or",   "not",
    "<",    "<=",    ">",   ">=",   "==",  "!=",  "in",   "min",  "max",  "abs",
    "ceil", "floor", "int", "log2", "len", "sum", "prod", "list", "range"};

Operation operation_spelled(const std::string& text) {
  return static_cast<Operation>(std::ranges::find(kSpellings, text) - kSpellings.begin());
}

}  // namespace

struct Formula::Term {
  Kind kind = Kind::kNumber;
  size_t position = 0;
  Json constant;
  size_t slot = 0;  // of a name; those of comprehensions come after the variables
  std::vector<Operation> operations;
  std::vector<Term> operands;
};

class Formula::Compiler {
 public:
  Compiler(Formula& formula, const std::vector<std::string>& variables)
      : formula_(formula), names_(variables), variables_(variables.size()) {}

  Term compile(const Syntax& syntax) {
    Term node{syntax.kind, syntax.position};
    switch (syntax.kind) {
      case Kind::kNumber:
        node.constant = syntax.text.find_first_of(".eE") == std::string::npos ? whole_if_exact(syntax.number)
                                                                              : Json(syntax.number);
        break;
      case Kind::kString: node.constant = syntax.text; break;
      case Kind::kName:
        if (lower_case(syntax.text) == "true" || lower_case(syntax.text) == "false") {
          return {Kind::kNumber, syntax.position, lower_case(syntax.text) == "true"};
        }
        [[fallthrough]];
      case Kind::kSubscript: node.slot = slot_of(syntax); break;
      case Kind::kCall: node.operations = {function_of(syntax)}; break;
      case Kind::kUnary:
      case Kind::kBinary: node.operations = {operation_spelled(syntax.text)}; break;
      case Kind::kComparison:
        std::ranges::transform(syntax.relations, std::back_inserter(node.operations), operation_spelled);
        break;
      case Kind::kComprehension: return comprehension(syntax, std::move(node));
      default: break;
    }
    for (const Syntax& operand : syntax.operands) node.operands.push_back(compile(operand));
    return node;
  }

 private:
  Term comprehension(const Syntax& syntax, Term node) {
    node.operands.push_back(compile(syntax.operands[1]));
    names_.push_back(syntax.text);
    node.operands.push_back(compile(syntax.operands[0]));
    if (syntax.operands.size() > 2) node.operands.push_back(compile(syntax.operands[2]));
    names_.pop_back();
    return node;
  }

  [[noreturn]] void refuse_unknown(const Syntax& syntax, std::string_view noun,
                                   const std::vector<std::string>& known) const {
    refuse_at(formula_.source_, syntax.position, fmt::format("there is no {} \"{}\"", noun, syntax.text),
              spelling_hint(syntax.text, known, fmt::format("{}s", noun)));
  }

  size_t slot_of(const Syntax& syntax) {
    if (syntax.kind == Kind::kSubscript && syntax.operands.size() != 1)
      refuse_at(formula_.source_, syntax.position, "a list takes one index");
    const auto found = std::find(names_.rbegin(), names_.rend(), syntax.text);
    if (found == names_.rend()) refuse_unknown(syntax, "name", names_);
    const auto slot = static_cast<size_t>(names_.rend() - found - 1);
    if (slot < variables_ && std::ranges::count(formula_.uses_, slot) == 0) formula_.uses_.push_back(slot);
    return slot;
  }

  Operation function_of(const Syntax& call) const {
    const Operation function = operation_spelled(call.text);
    if (function < kMin || function > kRange)
      refuse_unknown(call, "function", {kSpellings.begin() + kMin, kSpellings.end()});
    const size_t most = function <= kMax ? call.operands.size() : function == kRange ? 3 : 1;
    if (call.operands.empty() || call.operands.size() > most) {
      refuse_at(formula_.source_, call.position,
                fmt::format("{} cannot take {} arguments", call.text, call.operands.size()));
    }
    return function;
  }

  Formula& formula_;
  std::vector<std::string> names_;
  size_t variables_;
};

class Formula::Evaluator {
 public:
  explicit Evaluator(Values values) : values_(values) {}

  Json evaluate(const Term& node) {
    take_steps(1);
    const std::vector<Term>& operands = node.operands;
    switch (node.kind) {
      case Kind::kNumber:
      case Kind::kString: return node.constant;
      case Kind::kName: return named(node);
      case Kind::kSubscript: return element(node);
      case Kind::kCall: return call(node);
      case Kind::kUnary:
        if (node.operations[0] == kNot) return !is_truthy(evaluate(operands[0]));
        return arithmetic(node, node.operations[0], 0, evaluate(operands[0]));
      case Kind::kBinary: {
        Json left = evaluate(operands[0]);
        if (node.operations[0] < kAnd)
          return arithmetic(node, node.operations[0], left, evaluate(operands[1]));
        return is_truthy(left) == (node.operations[0] == kOr) ? left : evaluate(operands[1]);
      }
      case Kind::kComparison: return chain(node);
      case Kind::kConditional: return evaluate(operands[is_truthy(evaluate(operands[1])) ? 0 : 2]);
      case Kind::kList: return each_of(operands);
      case Kind::kComprehension: return comprehension(node);
    }
    bug("unknown kind of syntax");
  }

 private:
  void spend(const Term& node, double elements) {
    spent_ += elements;
    if (spent_ > kMaxElements)
      throw Mistake{node.position, fmt::format("this makes more than {} values", kMaxElements)};
    take_steps(kStepsOfElement * static_cast<int64_t>(elements));
  }

  // A copy of a list is paid for, or nested ones could grow without limit.
  Json paid_for(const Term& node, const Json& value) {
    pay_for(node, value);
    return value;
  }

  void pay_for(const Term& node, const Json& value) {
    if (!value.is_array()) return;
    spend(node, static_cast<double>(value.as_array().size()));
    for (const Json& inner : value.as_array()) pay_for(node, inner);
  }

  const Json& slot(size_t index) const {
    return index < values_.size() ? *values_[index] : *locals_[index - values_.size()];
  }
  Json named(const Term& node) { return paid_for(node, slot(node.slot)); }

  static double number(const Term& node, const Json& value) {
    if (value.is_bool()) return value.as_bool() ? 1 : 0;
    if (!value.is_number())
      throw Mistake{node.position, fmt::format("this needs a number, not {}", value.kind())};
    return value.as_number();
  }

  static const Json::Array& list(const Term& node, const Json& value) {
    if (!value.is_array())
      throw Mistake{node.position, fmt::format("this needs a list, not {}", value.kind())};
    return value.as_array();
  }

  Json::Array each_of(const std::vector<Term>& nodes) {
    Json::Array values;
    for (const Term& node : nodes) values.push_back(evaluate(node));
    return values;
  }

  Json element(const Term& node) {
    const Json::Array& elements = list(node, slot(node.slot));
    const double given = number(node, evaluate(node.operands[0]));
    const double index = given < 0 ? given + static_cast<double>(elements.size()) : given;
    if (index < 0 || index >= static_cast<double>(elements.size()) || index != std::floor(index)) {
      throw Mistake{node.position, fmt::format("a list of {} has no element {}", elements.size(), given)};
    }
    return paid_for(node, elements[static_cast<size_t>(index)]);
  }

  static Json arithmetic(const Term& node, Operation operation, const Json& left, const Json& right) {
    if (operation == kAdd && left.is_array()) {
      Json::Array both = left.as_array();
      std::ranges::copy(list(node, right), std::back_inserter(both));
      return both;
    }
    const double a = number(node, left);
    const double b = number(node, right);
    const double result = operation == kAdd           ? a + b
                          : operation == kSubtract    ? a - b
                          : operation == kMultiply    ? a * b
                          : operation == kDivide      ? a / b
                          : operation == kFloorDivide ? std::floor(a / b)
                          : operation == kModulo      ? a - b * std::floor(a / b)
                                                      : std::pow(a, b);
    if (!std::isfinite(result))
      throw Mistake{node.position, b == 0 ? "this divides by zero" : "the result is out of range"};
    const bool floating = operation == kDivide || (left.is_number() && !left.is_int()) ||
                          (right.is_number() && !right.is_int());
    return floating ? Json(result) : whole_if_exact(result);
  }

  static bool related(const Term& node, Operation relation, const Json& left, const Json& right) {
    if (relation == kIn)
      return std::ranges::any_of(list(node, right),
                                 [&](const Json& e) { return related(node, kEqual, left, e); });
    if (relation == kEqual || relation == kUnequal) {
      const bool numeric = (left.is_number() || left.is_bool()) && (right.is_number() || right.is_bool());
      return (numeric ? number(node, left) == number(node, right) : left == right) == (relation == kEqual);
    }
    const double a = number(node, left);
    const double b = number(node, right);
    return relation == kLess ? a < b : relation == kAtMost ? a <= b : relation == kGreater ? a > b : a >= b;
  }

  bool chain(const Term& node) {
    Json left = evaluate(node.operands[0]);
    for (size_t i = 0; i < node.operations.size(); ++i) {
      Json right = evaluate(node.operands[i + 1]);
      if (!related(node, node.operations[i], left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Json comprehension(const Term& node) {
    const Json source = evaluate(node.operands[0]);
    Json::Array made;
    for (const Json& value : list(node, source)) {
      spend(node, 1);
      locals_.push_back(&value);
      if (node.operands.size() < 3 || is_truthy(evaluate(node.operands[2])))
        made.push_back(evaluate(node.operands[1]));
      locals_.pop_back();
    }
    return made;
  }

  Json range(const Term& node, const Json::Array& arguments) {
    const double start = arguments.size() > 1 ? number(node, arguments[0]) : 0;
    const double step = arguments.size() > 2 ? number(node, arguments[2]) : 1;
    if (step == 0) throw Mistake{node.position, "the step of a range cannot be zero"};
    const double count =
        std::max(std::ceil((number(node, arguments[arguments.size() > 1 ? 1 : 0]) - start) / step), 0.0);
    spend(node, count);
    Json::Array values;
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i)
      values.push_back(whole_if_exact(start + static_cast<double>(i) * step));
    return values;
  }

  static Json folded(const Term& node, Operation function, const Json::Array& values) {
    if (function <= kMax && values.empty()) throw Mistake{node.position, "the list is empty"};
    const auto as_number = [&](const Json& value) { return number(node, value); };
    if (function == kMin) return std::ranges::min(values, {}, as_number);
    if (function == kMax) return std::ranges::max(values, {}, as_number);
    Json total = function == kSum ? 0 : 1;
    for (const Json& value : values)
      total = arithmetic(node, function == kSum ? kAdd : kMultiply, total, value);
    return total;
  }

  Json call(const Term& node) {
    const Json::Array arguments = each_of(node.operands);
    const Json& first = arguments[0];
    switch (const Operation function = node.operations[0]) {
      case kAbs: return number(node, first) < 0 ? arithmetic(node, kSubtract, 0, first) : first;
      case kCeil: return whole_if_exact(std::ceil(number(node, first)));
      case kFloor: return whole_if_exact(std::floor(number(node, first)));
      case kInt: return whole_if_exact(std::trunc(number(node, first)));
      case kLog2:
        if (number(node, first) <= 0) throw Mistake{node.position, "only a positive number has a logarithm"};
        return whole_if_exact(std::log2(number(node, first)));
      case kLen: return list(node, first).size();
      case kList: return list(node, first);
      case kRange: return range(node, arguments);
      default:
        return folded(node, function,
                      arguments.size() == 1 && first.is_array() ? first.as_array() : arguments);
    }
  }

  Values values_;
  std::vector<const Json*> locals_;
  double spent_ = 0;
};

FormulaBudget::FormulaBudget() : outer_(std::exchange(steps_left, kMaxSteps)) {}
FormulaBudget::~FormulaBudget() { steps_left = outer_; }

Formula::Formula(const std::string& text, const std::vector<std::string>& variables) : source_(text) {
  const Syntax syntax = parse_expression(source_);
  text_ = to_string(syntax);
  root_ = std::make_shared<const Term>(Compiler(*this, variables).compile(syntax));
}

Json Formula::evaluate(Values values) const {
  try {
    return Evaluator(values).evaluate(*root_);
  } catch (const Mistake& mistake) {
    refuse_at(source_, mistake.position, mistake.cause);
  }
}

bool Formula::holds(Values values) const {
  try {
    return is_truthy(Evaluator(values).evaluate(*root_));
  } catch (const Mistake&) {
    return false;
  }
}

int64_t Formula::whole_number(Values values) const {
  const Json value = evaluate(values);
  const Json whole = value.is_number() ? whole_if_exact(value.as_number()) : value;
  if (!whole.is_int()) {
    throw InputError(
        fmt::format("{} is {}, which is no whole number", text_, printable(value.dump().substr(0, 60))),
        "// divides and rounds down; ceil(a / b) rounds up");
  }
  return whole.as_int();
}

}  // namespace autotune
