#include "model/equal_extents.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"

namespace autotune::model {
namespace {

constexpr size_t kMostEqualFormulas = 32;

// Each with its factor.
std::vector<std::pair<Expr, int64_t>> terms_of_sum(const Expr& sum) {
  if (sum->op != Op::kAffine) return {{sum, 1}};
  std::vector<std::pair<Expr, int64_t>> terms;
  for (size_t i = 0; i < sum->args.size(); ++i) terms.emplace_back(sum->args[i], sum->integers[i]);
  return terms;
}

Dims formulas_ruled_zero(const std::vector<SizeRule>& rules) {
  Dims zeros;
  for (const SizeRule& rule : rules) {
    const std::vector<Expr> conditions = conjuncts(rule.holds);
    for (const Expr& condition : conditions) {
      if (condition->op != Op::kNonNegative) continue;
      const Expr other_way = at_least(0, condition->args[0]);
      if (is_true(other_way) || std::ranges::count(conditions, other_way) > 0)
        zeros.emplace_back(condition->args[0]);
    }
  }
  return zeros;
}

// What is left of the formula when a multiple of `zero` cancels one of its terms, in each way that there is.
Dims with_a_term_cancelled(const Dim& formula, const Dim& zero) {
  Dims results;
  for (const auto& [term, factor] : terms_of_sum(formula)) {
    for (const auto& [other, divisor] : terms_of_sum(zero)) {
      if (term == other && factor % divisor == 0) results.push_back(formula - zero * (factor / divisor));
    }
  }
  return results;
}

}  // namespace

Dims formulas_equal_to(const Dim& extent, const std::vector<SizeRule>& rules) {
  Dims formulas = {extent};
  if (extent.is_fixed()) return formulas;
  const Dims zeros = formulas_ruled_zero(rules);
  for (size_t next = 0; next < formulas.size() && formulas.size() < kMostEqualFormulas; ++next) {
    for (const Dim& zero : zeros) {
      for (Dim& same : with_a_term_cancelled(formulas[next], zero)) {
        if (std::ranges::count(formulas, same) == 0) formulas.push_back(std::move(same));
      }
    }
  }
  return formulas;
}

}  // namespace autotune::model
