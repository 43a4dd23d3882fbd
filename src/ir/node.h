// For the files that define the constructors of expr.h.
#pragma once

#include "ir/expr.h"

namespace autotune {

// Fills in what follows from the arguments (hash, variables, and lanes unless given), simplifying nothing.
Expr seal(Node node, std::optional<int> lanes = std::nullopt);

// constant + sum of factors[i] * terms[i], in canonical form.
Expr affine_sum(const std::vector<Expr>& terms, const std::vector<int64_t>& factors, int64_t constant);
Expr floor_quotient(const Expr& index, int64_t divisor);
Expr index_extreme(Op min_or_max, const Expr& a, const Expr& b);
Expr non_negative(const Expr& index);

}  // namespace autotune
