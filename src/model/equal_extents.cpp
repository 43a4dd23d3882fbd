#include "model/equal_extents.h"

#include <algorithm>

#include "ir/traverse.h"

namespace autotune::model {

Dims formulas_equal_to(const Dim& extent, const std::vector<SizeRule>& rules) {
  Dims formulas = {extent};
  if (extent.is_fixed()) return formulas;
  for (const SizeRule& rule : rules) {
    const std::vector<Expr> conditions = conjuncts(rule.holds);
    for (const Expr& condition : conditions) {
      if (condition->op != Op::kNonNegative) continue;
      const Dim difference(condition->args[0]);
      const Expr other_way = at_least(0, difference);
      if (!is_true(other_way) && std::ranges::count(conditions, other_way) == 0) continue;
      formulas.insert(formulas.end(), {extent + difference, extent - difference});
    }
  }
  return formulas;
}

}  // namespace autotune::model
