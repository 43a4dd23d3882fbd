#include "ops/notation_terms.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "ir/contraction.h"
#include "ops/power.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Syntax::Kind;

// The product of two such numbers cannot overflow.
constexpr int64_t kMaxIndex = (int64_t{1} << 31) - 1;
constexpr size_t kMaxArguments = 64;

bool mentions_name(const Syntax& syntax) {
  return syntax.kind == Kind::kName || std::ranges::any_of(syntax.operands, mentions_name);
}

bool is_condition(const Syntax& syntax) {
  return syntax.kind == Kind::kComparison || syntax.is_operator("and") || syntax.is_operator("or") ||
         syntax.is_operator("not");
}

Expr compared(const Expr& a, std::string_view relation, const Expr& b, const Expr& yes, const Expr& no) {
  if (relation == "<") return select(less(a, b), yes, no);
  if (relation == ">") return select(less(b, a), yes, no);
  if (relation == "<=") return select(at_least(b, a), yes, no);
  if (relation == ">=") return select(at_least(a, b), yes, no);
  return relation == "==" ? select(equal(a, b), yes, no) : select(equal(a, b), no, yes);
}

std::vector<const Syntax*> operands_of(const Syntax& syntax) {
  std::vector<const Syntax*> operands;
  for (const Syntax& operand : syntax.operands) operands.push_back(&operand);
  return operands;
}

bool is_activation(const EpilogueKind& kind) { return kind.operands.empty(); }

std::string function_hint(const std::string& name) {
  if (name == "sum" || name == "mean") return "a sum is a statement of its own, such as s[i] += x[i,j]";
  std::vector<std::string> names = {"log", "sqrt",   "rsqrt", "erf",      "min",     "max",
                                    "pow", "select", "where", "centered", "quantize"};
  for (const EpilogueKind& kind : epilogue_kinds()) {
    if (is_activation(kind)) names.emplace_back(kind.name);
  }
  const std::optional<std::string> meant = nearest_spelling(name, names);
  return meant ? fmt::format("did you mean \"{}\"?", *meant)
               : "a tensor's indices go in square brackets; the functions are " + joined(names, ", ");
}

}  // namespace

bool is_named_number(std::string_view name) { return name == "inf" || name == "pi"; }

Expr widened_integer(const Expr& value) {
  return is_integer(value->dtype()) ? cast(value, DType::kInt32) : value;
}

Expr TermReader::index(const Syntax& syntax) const {
  if (const Syntax* part = non_affine_part(syntax)) {
    refuse_at(source_, part->position, "this index is not affine",
              "an index is a sum of whole multiples of indices and a whole number, such as 2*h + r - 1");
  }
  return affine(syntax);
}

const Syntax* TermReader::non_affine_part(const Syntax& syntax) const {
  if (syntax.kind == Kind::kNumber) return syntax.number == std::floor(syntax.number) ? nullptr : &syntax;
  if (syntax.kind == Kind::kName) return is_whole_name(syntax.text) ? nullptr : &syntax;
  const bool scales = syntax.is_operator("*") && !std::ranges::all_of(syntax.operands, mentions_name);
  if (!scales && !syntax.is_operator("+") && !syntax.is_operator("-")) return &syntax;
  for (const Syntax& operand : syntax.operands) {
    if (const Syntax* part = non_affine_part(operand)) return part;
  }
  return nullptr;
}

Dim TermReader::reach(const Syntax& syntax) const {
  index(syntax);  // refuses what is not affine
  const Dim origin(affine(syntax, [](const Axis&) { return Expr(0); }));
  const auto last_if_rising = [&](const Axis& axis) -> Expr {
    if (axis.extent == 1) return 0;
    const Dim next(affine(syntax, [&](const Axis& other) { return Expr(other.name == axis.name ? 1 : 0); }));
    return (next - origin).least() > 0 ? axis.extent - 1 : Dim(0);
  };
  return Dim(affine(syntax, last_if_rising)) + 1;
}

Expr TermReader::affine(const Syntax& syntax) const { return affine(syntax, &Axis::index); }

Expr TermReader::affine(const Syntax& syntax, const std::function<Expr(const Axis&)>& position) const {
  Expr result;
  if (syntax.kind == Kind::kName) {
    const auto extent = extents_.find(syntax.text);
    result =
        extent != extents_.end() ? position({syntax.text, extent->second}) : Expr(sizes_.at(syntax.text));
  } else if (syntax.kind == Kind::kNumber) {
    result = static_cast<int64_t>(std::min(syntax.number, kMaxIndex + 1.0));
  } else {
    const Expr left = syntax.kind == Kind::kUnary ? 0 : affine(syntax.operands.front(), position);
    const Expr right = affine(syntax.operands.back(), position);
    result = syntax.text == "*" ? left * right : syntax.text == "+" ? left + right : left - right;
  }
  if (result->range.most > kMaxIndex || result->range.least < -kMaxIndex) {
    refuse_at(source_, syntax.position, fmt::format("this index is too large; the most is {}", kMaxIndex));
  }
  return result;
}

Expr TermReader::value(const Syntax& syntax) const {
  if (is_condition(syntax)) return choice(syntax, number(1), number(0));
  const std::vector<Syntax>& operands = syntax.operands;
  switch (syntax.kind) {
    case Kind::kNumber:
      if (dtype_ == DType::kFloat32 && syntax.number > std::numeric_limits<float>::max()) {
        refuse_at(source_, syntax.position, "this number is beyond the range of float32",
                  "infinity is written inf");
      }
      return number(syntax.number);
    case Kind::kString:
    case Kind::kList:
    case Kind::kComprehension: refuse_at(source_, syntax.position, "a list or a string has no meaning here");
    case Kind::kName: return name(syntax);
    case Kind::kSubscript: return load_(syntax);
    case Kind::kCall: return function(syntax);
    case Kind::kUnary: return syntax.text == "-" ? -widened_integer(value(operands[0])) : value(operands[0]);
    case Kind::kConditional: return choice(operands[1], operands[0], operands[2]);
    default: return arithmetic(syntax);
  }
}

Expr TermReader::whole(const Syntax& syntax) const {
  if (syntax.kind == Kind::kNumber) {
    const bool is_whole = syntax.text.find_first_of(".eE") == std::string::npos && syntax.number <= kMaxIndex;
    return is_whole ? constant(syntax.number, DType::kInt32) : Expr();
  }
  if (syntax.kind == Kind::kName)
    return is_whole_name(syntax.text) ? cast(affine(syntax), DType::kInt32) : Expr();
  if (!syntax.is_operator("+") && !syntax.is_operator("-") && !syntax.is_operator("*")) return {};
  const Expr left = syntax.kind == Kind::kUnary ? constant(0, DType::kInt32) : whole(syntax.operands.front());
  const Expr right = whole(syntax.operands.back());
  if (!left || !right) return {};
  return syntax.text == "*" ? left * right : syntax.text == "+" ? left + right : left - right;
}

std::vector<Expr> TermReader::values(const std::vector<const Syntax*>& operands) const {
  std::vector<Expr> all;
  for (const Syntax* operand : operands) all.push_back(value(*operand));
  if (std::ranges::none_of(all, [](const Expr& each) { return is_integer(each->dtype()); })) return all;
  for (size_t i = 0; i < all.size(); ++i) {
    if (const Expr integer = whole(*operands[i])) all[i] = integer;
  }
  return all;
}

std::pair<Expr, Expr> TermReader::alike(const Expr& a, const Expr& b) const {
  if (a->type == b->type) return {a, b};
  if (is_integer(a->dtype()) && is_integer(b->dtype())) return {widened_integer(a), widened_integer(b)};
  return {cast(a, dtype_), cast(b, dtype_)};
}

Expr TermReader::name(const Syntax& syntax) const {
  if (is_whole_name(syntax.text)) return cast(affine(syntax), dtype_);
  if (!is_named_number(syntax.text)) return load_(syntax);
  return number(syntax.text == "pi" ? std::numbers::pi : std::numeric_limits<double>::infinity());
}

Expr TermReader::arithmetic(const Syntax& syntax) const {
  if (syntax.text == "**") return raised(syntax.operands[0], syntax.operands[1]);
  const std::vector<Expr> sides = values(operands_of(syntax));
  const auto [a, b] = alike(sides[0], sides[1]);
  if (syntax.text == "+") return widened_integer(a) + widened_integer(b);
  if (syntax.text == "-") return widened_integer(a) - widened_integer(b);
  if (syntax.text == "*") return widened_integer(a) * widened_integer(b);
  if (syntax.text != "/") {
    refuse_at(source_, syntax.position, fmt::format("index notation has no {}", syntax.text),
              "its arithmetic is + - * / and **");
  }
  if (is_number(b, 0)) refuse_at(source_, syntax.position, "this divides by zero");
  return cast(a, dtype_) / cast(b, dtype_);
}

Expr TermReader::raised(const Syntax& base, const Syntax& exponent) const {
  const Expr x = real(base);
  return power(x, real(exponent));
}

Expr TermReader::function(const Syntax& syntax) const {
  const std::string& name = syntax.text;
  const std::vector<Syntax>& arguments = syntax.operands;
  if (name == "select" || name == "where") {
    expect_arguments(syntax, 3, 3);
    return choice(arguments[0], arguments[1], arguments[2]);
  }
  if (name == "pow") {
    expect_arguments(syntax, 2, 2);
    return raised(arguments[0], arguments[1]);
  }
  if (name == "min" || name == "max") {
    expect_arguments(syntax, 2, kMaxArguments);
    const Reduction reduction = name == "min" ? Reduction::kMin : Reduction::kMax;
    const std::vector<Expr> all = values(operands_of(syntax));
    Expr result = all[0];
    for (const Expr& next : std::span(all).subspan(1)) {
      const auto [a, b] = alike(result, next);
      result = combine(reduction, a, b);
    }
    return result;
  }
  if (name == "centered") return centered(syntax);
  if (name == "quantize") return quantized(syntax);
  if (name == "log" || name == "erf" || name == "sqrt" || name == "rsqrt") {
    expect_arguments(syntax, 1, 1);
    const Expr x = real(arguments[0]);
    if (name == "rsqrt") return rsqrt(x);
    return call(name == "log" ? Function::kLog : name == "erf" ? Function::kErf : Function::kSqrt, x);
  }
  for (const EpilogueKind& kind : epilogue_kinds()) {
    if (kind.name == name && is_activation(kind)) return activation(syntax, kind);
  }
  refuse_at(source_, syntax.position, fmt::format("there is no function \"{}\"", name), function_hint(name));
}

Expr TermReader::centered(const Syntax& call) const {
  expect_arguments(call, 2, 2);
  const std::vector<Expr> both = values(operands_of(call));
  const Expr& element = both[0];
  if (element->op != Op::kLoad || !is_integer(element->dtype())) {
    refuse_at(source_, call.operands[0].position, "this is no element of an integer tensor",
              R"(give the tensor a type in "dtypes", as in {"X": "uint8"})");
  }
  const Expr& zero = both[1];
  if (!is_integer(zero->dtype())) {
    refuse_at(source_, call.operands[1].position, "a zero point is an integer",
              R"(write a whole number, or give its tensor a type in "dtypes")");
  }
  return value_of({element, widened_integer(zero)});
}

Expr TermReader::quantized(const Syntax& call) const {
  expect_arguments(call, 2, 2);
  const Expr steps = cast(value(call.operands[0]), DType::kFloat32);
  const Expr zero = value(call.operands[1]);
  if (!is_integer(zero->dtype()) || size_of(zero->dtype()) > 2) {
    refuse_at(source_, call.operands[1].position, "this zero point is no integer of 8 or 16 bits",
              R"(it gives the result its type: make it a tensor, and name that in "dtypes")");
  }
  return quantize(steps, cast(zero, DType::kInt32), zero->dtype());
}

Expr TermReader::activation(const Syntax& syntax, const EpilogueKind& kind) const {
  expect_arguments(syntax, 1, 1 + kind.parameters.size());
  std::vector<Expr> parameters;
  for (const EpilogueKind::Parameter& parameter : kind.parameters) {
    const size_t place = 1 + parameters.size();
    parameters.push_back(place < syntax.operands.size() ? real(syntax.operands[place]) : parameter.fallback);
  }
  return kind.apply(real(syntax.operands[0]), parameters);
}

Expr TermReader::choice(const Syntax& condition, const Syntax& if_true, const Syntax& if_false) const {
  const std::vector<Expr> both = values({&if_true, &if_false});
  const auto [yes, no] = alike(both[0], both[1]);
  return choice(condition, yes, no);
}

Expr TermReader::choice(const Syntax& condition, const Expr& if_true, const Expr& if_false) const {
  const std::vector<Syntax>& parts = condition.operands;
  if (condition.is_operator("not")) return choice(parts[0], if_false, if_true);
  if (condition.is_operator("and")) return choice(parts[0], choice(parts[1], if_true, if_false), if_false);
  if (condition.is_operator("or")) return choice(parts[0], if_true, choice(parts[1], if_true, if_false));
  if (condition.kind != Kind::kComparison) return compared(value(condition), "!=", 0.0, if_true, if_false);

  // Indices are compared as integers, which is exact at any size.
  const bool of_indices =
      std::ranges::none_of(parts, [&](const Syntax& part) { return non_affine_part(part) != nullptr; });
  std::vector<Expr> sides;
  if (of_indices) {
    for (const Syntax& part : parts) sides.push_back(affine(part));
  } else {
    sides = values(operands_of(condition));
  }
  Expr result = if_true;
  for (size_t i = 0; i < condition.relations.size(); ++i) {
    const auto [a, b] = alike(sides[i], sides[i + 1]);
    result = compared(a, condition.relations[i], b, result, if_false);
  }
  return result;
}

void TermReader::expect_arguments(const Syntax& call, size_t least, size_t most) const {
  const size_t given = call.operands.size();
  if (given >= least && given <= most) return;
  const std::string wanted = least == most ? std::to_string(least) : fmt::format("{} to {}", least, most);
  const bool meant_to_reduce = given == 1 && (call.text == "min" || call.text == "max");
  refuse_at(source_, call.position,
            fmt::format("{} takes {} argument{}, but has {}", call.text, wanted, most == 1 ? "" : "s", given),
            meant_to_reduce
                ? fmt::format("a reduction is a statement of its own, such as m[i] {}= x[i,j]", call.text)
                : "");
}

}  // namespace autotune
