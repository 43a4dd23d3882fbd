// Formulas of sizes as people write them. Terms go by their spelling, so the text does not depend on hashes.
#include <algorithm>
#include <tuple>

#include "ir/dim.h"
#include "ir/polynomial.h"
#include "ir/printer.h"
#include "support/text.h"

namespace autotune {
namespace {

std::string as_operand(const Expr& formula) {
  const bool is_bare = formula->args.empty() || formula->op == Op::kMin || formula->op == Op::kMax;
  return is_bare ? formula_text(formula) : "(" + formula_text(formula) + ")";
}

std::string polynomial_text(const std::vector<IndexTerm>& terms) {
  std::vector<std::tuple<bool, bool, std::string>>
      spelled;  // a number goes last, and what is taken away late
  for (const IndexTerm& term : terms) {
    const bool is_plain = term.factor == 1 && term.atoms.size() == 1 && term.atoms[0]->op != Op::kSelect;
    std::vector<std::string> factors;
    for (const Expr& atom : term.atoms) factors.push_back(is_plain ? formula_text(atom) : as_operand(atom));
    std::ranges::sort(factors);
    const uint64_t size = term.factor < 0 ? -static_cast<uint64_t>(term.factor) : term.factor;
    if (size != 1 || factors.empty()) factors.insert(factors.begin(), std::to_string(size));
    spelled.emplace_back(term.factor < 0, term.atoms.empty(), joined(factors, "*"));
  }
  std::ranges::sort(spelled);
  std::string text;
  for (const auto& [is_negative, is_number, term] : spelled)
    text += (is_negative ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ")) + term;
  return text.empty() ? "0" : text;
}

// With no minus sign on either side.
std::string inequality_text(const Expr& never_negative) {
  std::vector<IndexTerm> sides[2];
  for (const IndexTerm& term : terms_of(never_negative))
    sides[term.factor < 0 ? 1 : 0].push_back({std::abs(term.factor), term.atoms});
  return polynomial_text(sides[0]) + " >= " + polynomial_text(sides[1]);
}

}  // namespace

std::string formula_text(const Expr& formula) {
  const std::vector<Expr>& args = formula->args;
  switch (formula->op) {
    case Op::kConstant:
      return formula->is_index() ? std::to_string(formula->integer) : is_true(formula) ? "True" : "False";
    case Op::kSize: return formula->name;
    case Op::kAffine:
    case Op::kProduct: return polynomial_text(terms_of(formula));
    case Op::kFloorDiv:
    case Op::kQuotient: return as_operand(args[0]) + "//" + as_operand(divisor_of(formula));
    case Op::kFloorMod:
    case Op::kModulo: return as_operand(args[0]) + "%" + as_operand(divisor_of(formula));
    case Op::kMin: return fmt::format("min({}, {})", formula_text(args[0]), formula_text(args[1]));
    case Op::kMax: return fmt::format("max({}, {})", formula_text(args[0]), formula_text(args[1]));
    case Op::kNonNegative: return inequality_text(args[0]);
    case Op::kNot: return "not " + as_operand(args[0]);
    case Op::kAll: {
      std::vector<std::string> parts;
      for (const Expr& arg : args) parts.push_back(formula_text(arg));
      return joined(parts, " and ");
    }
    case Op::kSelect:
      return fmt::format("{} if {} else {}", as_operand(args[1]), formula_text(args[0]), as_operand(args[2]));
    default: return to_string(formula, {});
  }
}

}  // namespace autotune
