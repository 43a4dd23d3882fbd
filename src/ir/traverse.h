// Looking inside expressions, and making changed copies. Each visits a shared part only once.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dim.h"

namespace autotune {

using Bindings = std::vector<std::pair<std::string, Expr>>;

// Replaces all the named variables at once. Of two bindings of one name, the later counts.
Expr substitute(const Expr& expr, const Bindings& bindings);

// Puts `change(part)` in place of each part of that kind, innermost first.
Expr rewrite(const Expr& expr, Op op, const std::function<Expr(const Expr&)>& change);

// The distinct parts of that kind, innermost and leftmost first.
std::vector<Expr> parts_of(const Expr& expr, Op op);

bool depends_on(const Expr& expr, std::string_view variable);
bool indexes_table(const Expr& expr, std::string_view variable);

// How much an index grows when the variable grows by one; nothing if that is not constant.
std::optional<int64_t> slope(const Expr& index, std::string_view variable);
// The same, where it may also be a formula of sizes.
std::optional<Dim> stride_along(const Expr& index, std::string_view variable);
std::optional<int64_t> slope_across_lanes(const Expr& index);
// With this lane's number in place of `lane`.
Expr at_lane(const Expr& expr, int index);

// Of a quotient or a remainder by a constant: its numerator, raised by `lift` divisors so that it is never
// negative. Unsigned division is the cheap kind, and rounds down.
struct LiftedNumerator {
  Expr numerator;
  int64_t lift = 0;
};
LiftedNumerator lifted_numerator(const Expr& division);

// The conditions that must all hold; none for `true`.
std::vector<Expr> conjuncts(const Expr& condition);

}  // namespace autotune
