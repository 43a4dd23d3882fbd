#include "task/size_formula.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/hash.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

// Products are multiplied out, so a short text could otherwise grow without bound.
constexpr size_t kMaxFormulaParts = 2000;
constexpr size_t kMaxProductTerms = 256;
constexpr uint64_t kProbes = 64;

size_t parts_in_formula(const Expr& formula) {
  size_t parts = 1;
  for (const Expr& arg : formula->args) parts += parts_in_formula(arg);
  return parts;
}

size_t terms_in_formula(const Expr& formula) {
  return formula->op == Op::kAffine ? formula->args.size() + 1 : 1;
}

// The two ends come first. The rest lie at distances of every order of magnitude from one end or the other.
int64_t probe_of(const OpenSize& size, uint64_t probe) {
  const auto [least, most] = size.range;
  if (probe < 2) return probe == 0 ? least : most;
  const uint64_t bits = hash_bytes(fmt::format("{} {}", probe, size.name));
  const auto values = static_cast<uint64_t>(most - least) + 1;
  const uint64_t reach = probe % 2 == 0 ? values : values >> ((bits >> 8) % std::bit_width(values));
  const auto distance = static_cast<int64_t>((bits >> 16) % reach);
  return (bits >> 63) == 0 ? least + distance : most - distance;
}

std::vector<int64_t> probed_values(const Dim& formula) {
  const OpenSizes sizes = sizes_of(formula);
  std::vector<int64_t> values;
  SizeValues at;
  for (uint64_t probe = 0; probe < kProbes; ++probe) {
    for (const OpenSize& size : sizes) at[size.name] = probe_of(size, probe);
    values.push_back(formula.at(at));
  }
  return values;
}

// Then it may differ from another formula at so few sizes that no probe meets one.
bool has_rare_steps(const Expr& formula) {
  constexpr int64_t kLargestProbedDivisor = 8;
  if (formula->op == Op::kFloorDiv || formula->op == Op::kFloorMod) {
    if (formula->integer > kLargestProbedDivisor) return true;
  } else if (!formula->args.empty() && formula->op != Op::kAffine && formula->op != Op::kProduct) {
    return true;
  }
  return std::ranges::any_of(formula->args, has_rare_steps);
}

class SizeFormulaReader {
 public:
  SizeFormulaReader(std::string_view text, const std::map<std::string, Dim>& sizes)
      : text_(text), sizes_(sizes) {}

  Dim number(const Syntax& syntax) const {
    Dim result = unchecked_number(syntax);
    if (parts_in_formula(result) > kMaxFormulaParts) refuse_as_long(syntax);
    return result;
  }

 private:
  using Kind = Syntax::Kind;

  [[noreturn]] void refuse(const Syntax& place, std::string_view cause, std::string hint) const {
    refuse_at(text_, place.position, cause, std::move(hint));
  }
  [[noreturn]] void refuse_as_long(const Syntax& place) const {
    refuse(place, "multiplied out, this formula is too long", "make a part of it a size of its own");
  }
  [[noreturn]] void refuse_as_unknown(const Syntax& place) const {
    refuse(place, "a formula of sizes cannot have this",
           "it has whole numbers, the names in \"dims\", + - * // %, min, max and `a if x < y else b`");
  }

  Dim unchecked_number(const Syntax& syntax) const {
    const std::vector<Syntax>& operands = syntax.operands;
    if (syntax.kind == Kind::kNumber) {
      if (const std::optional<int64_t> whole = whole_literal(syntax.text)) return *whole;
    }
    if (syntax.kind == Kind::kName) return named(syntax);
    if (syntax.kind == Kind::kBinary) return arithmetic(syntax);
    if (syntax.is_operator("-")) return -number(operands[0]);
    if (syntax.is_operator("+")) return number(operands[0]);
    if (syntax.kind == Kind::kConditional)
      return Dim(select(condition(operands[1]), number(operands[0]), number(operands[2])));
    if (syntax.kind != Kind::kCall || (syntax.text != "min" && syntax.text != "max") || operands.size() < 2)
      refuse_as_unknown(syntax);
    Dim result = number(operands[0]);
    for (size_t i = 1; i < operands.size(); ++i)
      result = syntax.text == "min" ? min(result, number(operands[i])) : max(result, number(operands[i]));
    return result;
  }

  Dim named(const Syntax& name) const {
    if (const auto found = sizes_.find(name.text); found != sizes_.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& entry : sizes_) names.push_back(entry.first);
    const std::optional<std::string> meant = nearest_spelling(name.text, names);
    refuse(name, fmt::format("\"dims\" has no size \"{}\"", name.text),
           meant ? fmt::format("did you mean \"{}\"?", *meant)
                 : fmt::format(R"(add "dims": {{"{}": {{"from": 1, "to": 512}}}} to the task)", name.text));
  }

  Dim arithmetic(const Syntax& syntax) const {
    const Dim a = number(syntax.operands[0]);
    const Dim b = number(syntax.operands[1]);
    if (syntax.text == "+") return a + b;
    if (syntax.text == "-") return a - b;
    if (syntax.text == "*") {
      if (!a.is_fixed() && !b.is_fixed() && terms_in_formula(a) * terms_in_formula(b) > kMaxProductTerms)
        refuse_as_long(syntax);
      return a * b;
    }
    if (syntax.text == "/") refuse(syntax, "a size is a whole number", "write // to divide and round down");
    if (syntax.text != "//" && syntax.text != "%") refuse_as_unknown(syntax);
    if (b.most() < 1) refuse(syntax, "the divisor is never positive", "divide by 1 or more");
    if (b.least() < 0 && std::ranges::min(probed_values(b)) < 0)
      refuse(syntax, "the divisor is negative at some sizes", "narrow the range, or divide by max(..., 1)");
    return syntax.text == "%" ? a % b : a / b;
  }

  Expr condition(const Syntax& syntax) const {
    const std::vector<Syntax>& parts = syntax.operands;
    if (syntax.is_operator("not")) return logical_not(condition(parts[0]));
    if (syntax.is_operator("and")) return all_of({condition(parts[0]), condition(parts[1])});
    if (syntax.is_operator("or")) return any_of({condition(parts[0]), condition(parts[1])});
    if (syntax.kind == Kind::kConditional) {
      const Expr choice = condition(parts[1]);
      return any_of(
          {all_of({choice, condition(parts[0])}), all_of({logical_not(choice), condition(parts[2])})});
    }
    if (syntax.kind != Kind::kComparison) return logical_not(equal(number(syntax), 0));
    Dims sides;
    for (const Syntax& part : parts) sides.push_back(number(part));
    std::vector<Expr> links;
    for (size_t i = 0; i < syntax.relations.size(); ++i)
      links.push_back(related(syntax, syntax.relations[i], sides[i], sides[i + 1]));
    return all_of(links);
  }

  Expr related(const Syntax& place, std::string_view relation, const Expr& a, const Expr& b) const {
    if (relation == "<") return less(a, b);
    if (relation == ">") return less(b, a);
    if (relation == "<=") return at_least(b, a);
    if (relation == ">=") return at_least(a, b);
    if (relation == "==") return equal(a, b);
    if (relation == "!=") return logical_not(equal(a, b));
    refuse_as_unknown(place);
  }

  std::string_view text_;
  const std::map<std::string, Dim>& sizes_;
};

}  // namespace

bool is_size_name(std::string_view name) {
  try {
    return is_identifier(name) && parse_expression(name).kind == Syntax::Kind::kName;
  } catch (const InputError&) {
    return false;
  }
}

Dim read_size_formula(std::string_view text, const std::map<std::string, Dim>& sizes) {
  return SizeFormulaReader(text, sizes).number(parse_expression(text));
}

uint64_t fingerprint_of(const Dim& formula) {
  std::string values;
  for (const int64_t value : probed_values(formula)) values += fmt::format("{} ", value);
  return hash_bytes(has_rare_steps(formula) ? values + formula_text(formula) : values);
}

}  // namespace autotune
