#include "ir/traverse.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/polynomial.h"
#include "support/arithmetic.h"
#include "support/hash.h"

namespace autotune {
namespace {

uint64_t filter_bit(std::string_view variable) { return uint64_t{1} << hash_bytes(variable) % 64; }

void collect(const Expr& expr, Op op, std::unordered_set<uint64_t>& seen, std::vector<Expr>& found) {
  if (!seen.insert(expr->hash).second) return;
  for (const Expr& arg : expr->args) collect(arg, op, seen, found);
  if (expr->op == op) found.push_back(expr);
}

bool mentions(const Expr& expr, std::string_view variable, uint64_t bit, std::vector<uint64_t>& seen) {
  if ((expr->variables & bit) == 0) return false;
  if (expr->op == Op::kVariable) return expr->name == variable;
  if (std::ranges::find(seen, expr->hash) != seen.end()) return false;
  seen.push_back(expr->hash);
  return std::ranges::any_of(expr->args, [&](const Expr& arg) { return mentions(arg, variable, bit, seen); });
}

// `varies` says whether a term of the sum moves at all; only one of kind `atom` moves evenly.
std::optional<int64_t> slope_along(const Expr& index, Op atom, auto varies) {
  if (!varies(index)) return 0;
  if (index->op == atom) return 1;
  if (index->op != Op::kAffine) return std::nullopt;
  int64_t total = 0;
  for (size_t i = 0; i < index->args.size(); ++i) {
    if (!varies(index->args[i])) continue;
    if (index->args[i]->op != atom) return std::nullopt;
    total += index->integers[i];
  }
  return total;
}

}  // namespace

Expr substitute(const Expr& expr, const Bindings& bindings) {
  uint64_t filter = 0;
  for (const auto& binding : bindings) filter |= filter_bit(binding.first);
  std::unordered_map<uint64_t, Expr> done;
  const auto replace = [&](const auto& self, const Expr& part) -> Expr {
    if ((part->variables & filter) == 0) return part;
    if (part->op == Op::kVariable) {
      const auto bound = std::find_if(bindings.rbegin(), bindings.rend(),
                                      [&](const auto& binding) { return binding.first == part->name; });
      return bound == bindings.rend() ? part : bound->second;
    }
    if (const auto known = done.find(part->hash); known != done.end()) return known->second;
    std::vector<Expr> args;
    args.reserve(part->args.size());
    for (const Expr& arg : part->args) args.push_back(self(self, arg));
    return done[part->hash] = with_args(part, args);
  };
  return replace(replace, expr);
}

Expr rewrite(const Expr& expr, Op op, const std::function<Expr(const Expr&)>& change) {
  std::unordered_map<uint64_t, Expr> done;
  const auto rebuild = [&](const auto& self, const Expr& part) -> Expr {
    if (const auto known = done.find(part->hash); known != done.end()) return known->second;
    std::vector<Expr> args;
    args.reserve(part->args.size());
    for (const Expr& arg : part->args) args.push_back(self(self, arg));
    const Expr rebuilt = args == part->args ? part : with_args(part, args);
    return done[part->hash] = part->op == op && rebuilt->op == op ? change(rebuilt) : rebuilt;
  };
  return rebuild(rebuild, expr);
}

std::vector<Expr> parts_of(const Expr& expr, Op op) {
  std::unordered_set<uint64_t> seen;
  std::vector<Expr> found;
  collect(expr, op, seen, found);
  return found;
}

bool depends_on(const Expr& expr, std::string_view variable) {
  std::vector<uint64_t> seen;
  return mentions(expr, variable, filter_bit(variable), seen);
}

bool indexes_table(const Expr& expr, std::string_view variable) {
  return std::ranges::any_of(parts_of(expr, Op::kTable),
                             [&](const Expr& table) { return depends_on(table, variable); });
}

std::optional<int64_t> slope(const Expr& index, std::string_view variable) {
  return slope_along(index, Op::kVariable, [&](const Expr& term) { return depends_on(term, variable); });
}

std::optional<Dim> stride_along(const Expr& index, std::string_view variable) {
  if (!index->is_open) return slope(index, variable);
  std::vector<IndexTerm> strides;
  for (IndexTerm& term : terms_of(index)) {
    const auto moving =
        std::ranges::find_if(term.atoms, [&](const Expr& atom) { return depends_on(atom, variable); });
    if (moving == term.atoms.end()) continue;
    if ((*moving)->op != Op::kVariable) return std::nullopt;
    term.atoms.erase(moving);
    if (!std::ranges::all_of(term.atoms, is_formula)) return std::nullopt;
    strides.push_back(std::move(term));
  }
  return Dim(sum_of(strides));
}

std::optional<int64_t> slope_across_lanes(const Expr& index) {
  return slope_along(index, Op::kLane, [](const Expr& term) { return term->lanes > 1; });
}

Expr at_lane(const Expr& expr, int index) {
  return expr->lanes == 1 ? expr : rewrite(expr, Op::kLane, [&](const Expr&) { return Expr(index); });
}

LiftedNumerator lifted_numerator(const Expr& division) {
  const int64_t lift = ceil_div(std::max<int64_t>(-division->args[0]->range.least, 0), division->integer);
  return {division->args[0] + lift * division->integer, lift};
}

std::vector<Expr> conjuncts(const Expr& condition) {
  if (condition->op == Op::kAll) return condition->args;
  if (is_true(condition)) return {};
  return {condition};
}

}  // namespace autotune
