// For the files that define the constructors of expr.h.
#pragma once

#include "ir/expr.h"

namespace autotune {

// Fills in what follows from the arguments (hash, variables, and lanes unless given), simplifying nothing.
Expr seal(Node node, std::optional<int> lanes = std::nullopt);

// constant + sum of factors[i] * terms[i], in canonical form.
Expr affine_sum(const std::vector<Expr>& terms, const std::vector<int64_t>& factors, int64_t constant);
Expr floor_quotient(const Expr& index, int64_t divisor);
Expr floor_remainder(const Expr& index, int64_t divisor);
Expr index_extreme(Op min_or_max, const Expr& a, const Expr& b);
Expr non_negative(const Expr& index);

std::pair<Expr, Expr> of_one_type(const Expr& a, const Expr& b);
// These make one node, with no guard against what its Op forbids.
Expr arithmetic(Op op, const Expr& left, const Expr& right);
Expr comparison(Op op, const Expr& left, const Expr& right);
Expr conversion(const Expr& value, DType dtype);
Expr whole_part(const Expr& value, Range range);
Expr value_quotient(const Expr& left, const Expr& right);

}  // namespace autotune
