// Indices as polynomials, which they are where sizes vary. For the files that define expr.h's constructors.
//
// An index is a sum of terms, and a term is a number times some atoms: variables, sizes, quotients and
// whatever else is no sum or product.
#pragma once

#include "ir/expr.h"

namespace autotune {

// Ranges stop here rather than overflow.
int64_t saturated_sum(int64_t a, int64_t b);
int64_t saturated_product(int64_t a, int64_t b);

struct IndexTerm {
  int64_t factor = 1;
  std::vector<Expr> atoms;  // sorted by hash
};
std::vector<IndexTerm> terms_of(const Expr& index);
Expr sum_of(const std::vector<IndexTerm>& terms);

// index = atom * factor + rest, and `rest` has no term with that atom.
struct Factored {
  Expr factor;
  Expr rest;
};
Factored factor_out(const Expr& index, const Expr& atom);

Expr index_product(const Expr& a, const Expr& b);
// By a divisor that is not constant.
Expr open_quotient(const Expr& index, const Expr& divisor);
Expr open_remainder(const Expr& index, const Expr& divisor);
// Of a quotient or a remainder of either kind.
Expr divisor_of(const Expr& division);

// The sum with some d * (x / d) + x % d put together again, if it has one.
std::optional<Expr> with_quotient_rejoined(const Expr& sum);

// False if it may be negative, or if that is too hard to tell. In index_bounds.cpp.
bool is_never_negative(const Expr& index);

}  // namespace autotune
