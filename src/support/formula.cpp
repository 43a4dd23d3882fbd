#include "support/formula.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <utility>

#include "support/error.h"
#include "support/formula_functions.h"
#include "support/interrupt.h"
#include "support/syntax.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Syntax::Kind;
using python::Mistake;
using python::Operator;

constexpr int64_t kMaxElements = 1'000'000;  // made in one evaluation
constexpr int64_t kMaxSteps = 100'000'000;
constexpr int64_t kStepsOfElement = 4;  // that is put in a list
constexpr size_t kBytesOfElement = 32;  // a string costs as much as a list of its size

thread_local std::optional<int64_t> steps_left;

void take_steps(int64_t steps) {
  throw_if_interrupted();
  if (!steps_left) return;
  *steps_left -= steps;
  if (*steps_left >= 0) return;
  throw InputError(fmt::format("reading the workload's formulas takes more than {} steps", kMaxSteps),
                   "simplify them, or give a default that meets the constraints");
}

std::optional<Json> builtin_constant(const std::string& name) {
  if (name == "None") return Json();
  if (is_among(name, {"math.pi", "np.pi", "numpy.pi"})) return Json::floating(std::numbers::pi);
  if (is_among(name, {"math.e", "np.e", "numpy.e"})) return Json::floating(std::numbers::e);
  return std::nullopt;
}

}  // namespace

struct Formula::Term {
  Kind kind = Kind::kNumber;  // of every constant
  size_t position = 0;
  Json constant;
  size_t slot = 0;  // of a name; those of comprehensions come after the variables
  std::vector<Operator> operators;
  const python::Function* function = nullptr;
  std::vector<Term> operands;
};

class Formula::Compiler {
 public:
  Compiler(Formula& formula, const std::vector<std::string>& variables, const Json& constants)
      : formula_(formula), names_(variables), variables_(variables.size()), constants_(constants) {}

  Term compile(const Syntax& syntax) {
    Term node{syntax.kind, syntax.position};
    switch (syntax.kind) {
      case Kind::kNumber: {
        const std::optional<int64_t> whole = whole_literal(syntax.text);
        node.constant = whole ? Json(*whole) : Json::floating(syntax.number);
        break;
      }
      case Kind::kString: return {Kind::kNumber, syntax.position, syntax.text};
      case Kind::kName: return named(syntax);
      case Kind::kCall: node.function = &function_of(syntax); break;
      case Kind::kUnary:
      case Kind::kBinary: node.operators = {python::operator_spelled(syntax.text)}; break;
      case Kind::kComparison:
        std::ranges::transform(syntax.relations, std::back_inserter(node.operators),
                               python::operator_spelled);
        break;
      case Kind::kComprehension: return comprehension(syntax);
      default: break;
    }
    for (const Syntax& operand : syntax.operands) node.operands.push_back(compile(operand));
    return node;
  }

 private:
  // The element comes last, as it is evaluated.
  Term comprehension(const Syntax& syntax) {
    Term node{syntax.kind, syntax.position};
    const size_t outer = names_.size();
    for (const Syntax& clause : std::span(syntax.operands).subspan(1)) {
      if (clause.kind != Kind::kLoop) {
        node.operands.push_back(compile(clause));
        continue;
      }
      Term source = compile(clause.operands[1]);
      node.operands.push_back({.kind = Kind::kLoop,
                               .position = clause.position,
                               .operands = {declare(clause.operands[0]), std::move(source)}});
    }
    node.operands.push_back(compile(syntax.operands[0]));
    names_.resize(outer);
    return node;
  }

  Term declare(const Syntax& target) {
    Term node{target.kind, target.position};
    if (target.kind == Kind::kName) names_.push_back(target.text);
    for (const Syntax& part : target.operands) node.operands.push_back(declare(part));
    return node;
  }

  [[noreturn]] void refuse_unknown(const Syntax& syntax, std::string_view noun,
                                   const std::vector<std::string>& known) const {
    refuse_at(formula_.source_, syntax.position, fmt::format("there is no {} \"{}\"", noun, syntax.text),
              spelling_hint(syntax.text, known, fmt::format("{}s", noun)));
  }

  Term named(const Syntax& name) {
    if (const std::string lower = lower_case(name.text); lower == "true" || lower == "false")
      return {Kind::kNumber, name.position, lower == "true"};
    if (const auto found = std::find(names_.rbegin(), names_.rend(), name.text); found != names_.rend()) {
      const auto slot = static_cast<size_t>(names_.rend() - found - 1);
      if (slot < variables_ && std::ranges::count(formula_.uses_, slot) == 0) formula_.uses_.push_back(slot);
      return {.kind = Kind::kName, .position = name.position, .slot = slot};
    }
    if (const Json* constant = constants_.find(name.text)) return {Kind::kNumber, name.position, *constant};
    if (const std::optional<Json> constant = builtin_constant(name.text))
      return {Kind::kNumber, name.position, *constant};
    std::vector<std::string> known = names_;
    if (constants_.is_object()) {
      for (const auto& constant : constants_.as_object()) known.push_back(constant.first);
    }
    refuse_unknown(name, "name", known);
  }

  const python::Function& function_of(const Syntax& call) const {
    const python::Function* function = python::function_named(call.text);
    if (function == nullptr) refuse_unknown(call, "function", python::function_names());
    if (call.operands.size() < function->least || call.operands.size() > function->most) {
      refuse_at(formula_.source_, call.position,
                fmt::format("{} cannot take {} arguments", call.text, call.operands.size()));
    }
    return *function;
  }

  Formula& formula_;
  std::vector<std::string> names_;
  size_t variables_;
  const Json& constants_;
};

class Formula::Evaluator final : public python::Meter {
 public:
  explicit Evaluator(Values values) : values_(values) {}

  // Of the operation that has thrown a Mistake.
  size_t position() const { return position_; }

  Json evaluate(const Term& node) {
    take_steps(1);
    const std::vector<Term>& operands = node.operands;
    switch (node.kind) {
      case Kind::kNumber: return node.constant;
      case Kind::kName: return copy_of(node, slot(node.slot));
      case Kind::kElement: return element(node);
      case Kind::kSlice: {
        const Json::Array parts = each_of(node);
        return python::slice(parts[0], parts[1], parts[2], parts[3], *this);
      }
      case Kind::kCall: return call(node);
      case Kind::kUnary: {
        const Json operand = evaluate(operands[0]);
        position_ = node.position;
        return python::apply(node.operators[0], operand);
      }
      case Kind::kBinary: return binary(node);
      case Kind::kComparison: return chain(node);
      case Kind::kConditional: return evaluate(operands[python::is_true(evaluate(operands[1])) ? 0 : 2]);
      case Kind::kList: return each_of(node);
      case Kind::kComprehension: {
        Json::Array made;
        generate(operands, made, std::nullopt);
        return made;
      }
      default: bug("unknown kind of syntax");
    }
  }

  void spend(double elements) override {
    spent_ += elements;
    if (spent_ > kMaxElements) throw Mistake{fmt::format("this makes more than {} values", kMaxElements)};
    take_steps(kStepsOfElement * static_cast<int64_t>(elements));
  }

  void pay_for(const Json& value) override {
    if (value.is_string()) {
      const size_t elements = value.as_string().size() / kBytesOfElement;
      if (elements > 0) spend(static_cast<double>(elements));
    }
    if (!value.is_array()) return;
    spend(static_cast<double>(value.as_array().size()));
    for (const Json& inner : value.as_array()) pay_for(inner);
  }

 private:
  // A copy of a list is paid for, or nested ones could grow without limit.
  Json copy_of(const Term& node, const Json& value) {
    position_ = node.position;
    pay_for(value);
    return value;
  }

  const Json& slot(size_t index) const {
    return index < values_.size() ? *values_[index] : *locals_[index - values_.size()];
  }

  Json::Array each_of(const Term& node) {
    Json::Array values;
    values.reserve(node.operands.size());
    for (const Term& operand : node.operands) values.push_back(evaluate(operand));
    position_ = node.position;
    return values;
  }

  Json element(const Term& node) {
    const Term& object = node.operands[0];
    const Json made = object.kind == Kind::kName ? Json() : evaluate(object);
    const Json index = evaluate(node.operands[1]);
    position_ = node.position;
    Json found = python::element(object.kind == Kind::kName ? slot(object.slot) : made, index);
    pay_for(found);
    return found;
  }

  Json binary(const Term& node) {
    const Operator operation = node.operators[0];
    Json left = evaluate(node.operands[0]);
    if (operation == Operator::kAnd || operation == Operator::kOr)
      return python::is_true(left) == (operation == Operator::kOr) ? left : evaluate(node.operands[1]);
    const Json right = evaluate(node.operands[1]);
    position_ = node.position;
    return python::apply(operation, left, right, *this);
  }

  bool chain(const Term& node) {
    Json left = evaluate(node.operands[0]);
    for (size_t i = 0; i < node.operators.size(); ++i) {
      Json right = evaluate(node.operands[i + 1]);
      position_ = node.position;
      if (!python::are_related(node.operators[i], left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  void bind(const Term& target, const Json& value) {
    if (target.kind == Kind::kName) {
      locals_.push_back(&value);
      return;
    }
    position_ = target.position;
    if (!value.is_array() || value.as_array().size() != target.operands.size())
      throw Mistake{fmt::format("this needs lists of {} values", target.operands.size())};
    for (size_t i = 0; i < target.operands.size(); ++i) bind(target.operands[i], value.as_array()[i]);
  }

  // Stops, and returns false, after an element whose truth is `decisive`.
  bool generate(std::span<const Term> clauses, Json::Array& made, std::optional<bool> decisive) {
    const Term& clause = clauses.front();
    if (clauses.size() == 1) return python::is_true(made.emplace_back(evaluate(clause))) != decisive;
    if (clause.kind != Kind::kLoop)
      return !python::is_true(evaluate(clause)) || generate(clauses.subspan(1), made, decisive);
    const Json source = evaluate(clause.operands[1]);
    position_ = clause.position;
    const size_t outer = locals_.size();
    for (const Json& value : python::items_of(source, *this)) {
      position_ = clause.position;
      spend(1);
      bind(clause.operands[0], value);
      const bool goes_on = generate(clauses.subspan(1), made, decisive);
      locals_.resize(outer);
      if (!goes_on) return false;
    }
    return true;
  }

  Json call(const Term& node) {
    const python::Function& function = *node.function;
    if ((function.name == "all" || function.name == "any") && node.operands[0].kind == Kind::kComprehension) {
      Json::Array made;
      const bool is_any = function.name == "any";
      return generate(node.operands[0].operands, made, is_any) != is_any;
    }
    return function.call(each_of(node), *this);
  }

  Values values_;
  std::vector<const Json*> locals_;
  double spent_ = 0;
  size_t position_ = 0;
};

FormulaBudget::FormulaBudget() : outer_(std::exchange(steps_left, kMaxSteps)) {}
FormulaBudget::~FormulaBudget() { steps_left = outer_; }

Formula::Formula(const std::string& text, const std::vector<std::string>& variables, const Json& constants)
    : source_(text) {
  const Syntax syntax = parse_expression(source_);
  text_ = to_string(syntax);
  root_ = std::make_shared<const Term>(Compiler(*this, variables, constants).compile(syntax));
}

Json Formula::evaluate(Values values) const {
  Evaluator evaluator(values);
  try {
    return evaluator.evaluate(*root_);
  } catch (const Mistake& mistake) {
    refuse_at(source_, evaluator.position(), mistake.cause);
  }
}

bool Formula::holds(Values values) const {
  try {
    return python::is_true(Evaluator(values).evaluate(*root_));
  } catch (const Mistake&) {
    return false;
  }
}

int64_t Formula::whole_number(Values values) const {
  const Json value = evaluate(values);
  const Json whole = value.is_number() && !value.is_int() ? python::whole_if_exact(value.as_number()) : value;
  if (!whole.is_int()) {
    throw InputError(
        fmt::format("{} is {}, which is no whole number", text_, printable(value.dump().substr(0, 60))),
        "// divides and rounds down; ceil(a / b) rounds up");
  }
  return whole.as_int();
}

}  // namespace autotune
