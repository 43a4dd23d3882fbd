#include "ir/polynomial.h"

#include <algorithm>
#include <numeric>

#include "ir/node.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int kMostDivisionSteps = 32;

uint64_t hash_of_atom(const Expr& atom) { return atom->hash; }

Expr monomial(std::vector<Expr> atoms) {
  if (atoms.size() <= 1) return atoms.empty() ? Expr(1) : atoms[0];
  std::ranges::sort(atoms, {}, hash_of_atom);
  Range range{1, 1};
  for (const Expr& atom : atoms) {
    const auto [least, most] = std::minmax(
        {saturated_product(range.least, atom->range.least), saturated_product(range.least, atom->range.most),
         saturated_product(range.most, atom->range.least), saturated_product(range.most, atom->range.most)});
    range = {least, most};
  }
  return seal({.op = Op::kProduct, .args = std::move(atoms), .range = range});
}

std::optional<IndexTerm> term_quotient(const IndexTerm& term, const IndexTerm& divisor) {
  if (term.factor % divisor.factor != 0 ||
      !std::ranges::includes(term.atoms, divisor.atoms, {}, hash_of_atom, hash_of_atom))
    return std::nullopt;
  IndexTerm quotient{term.factor / divisor.factor};
  std::ranges::set_difference(term.atoms, divisor.atoms, std::back_inserter(quotient.atoms), {}, hash_of_atom,
                              hash_of_atom);
  return quotient;
}

bool has_lower_degree(const IndexTerm& a, const IndexTerm& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() < b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, {}, hash_of_atom, hash_of_atom);
}

// index = divisor * multiple + rest.
struct LongDivision {
  Expr multiple;
  Expr rest;
};

LongDivision long_division(const Expr& index, const Expr& divisor) {
  const IndexTerm leading = std::ranges::max(terms_of(divisor), has_lower_degree);
  LongDivision division{0, index};
  for (int step = 0; step < kMostDivisionSteps; ++step) {
    std::vector<IndexTerm> found;
    for (const IndexTerm& term : terms_of(division.rest)) {
      if (std::optional<IndexTerm> quotient = term_quotient(term, leading)) found.push_back(*quotient);
    }
    if (found.empty()) break;
    const Expr more = sum_of(found);
    division = {division.multiple + more, division.rest - more * divisor};
  }
  return division;
}

// The quotient and the remainder, if neither needs a division.
std::optional<LongDivision> exact_division(const Expr& index, const Expr& divisor) {
  LongDivision division = long_division(index, divisor);
  if (constant_index(division.rest) == 0) return division;
  // An index that runs backwards starts one below a multiple.
  for (const int borrowed : {0, 1}) {
    const Expr rest = division.rest + divisor * borrowed;
    if (is_never_negative(rest) && is_never_negative(divisor - 1 - rest))
      return LongDivision{division.multiple - borrowed, rest};
  }
  return std::nullopt;
}

// What all its terms share, and then what is left.
std::vector<Expr> factors_of(const Expr& divisor) {
  std::vector<IndexTerm> terms = terms_of(divisor);
  IndexTerm shared{0, terms[0].atoms};
  for (const IndexTerm& term : terms) {
    std::vector<Expr> atoms;
    std::ranges::set_intersection(shared.atoms, term.atoms, std::back_inserter(atoms), {}, hash_of_atom,
                                  hash_of_atom);
    shared = {std::gcd(shared.factor, term.factor), std::move(atoms)};
  }
  for (IndexTerm& term : terms) term = term_quotient(term, shared).value();
  std::vector<Expr> factors = shared.atoms;
  factors.insert(factors.end(), {sum_of(terms), shared.factor});
  if (std::ranges::any_of(factors, [](const Expr& factor) { return factor->range.least < 0; }))
    return {divisor};
  std::erase(factors, Expr(1));
  return factors;
}

// A division that is done a factor at a time: `division` was by `done`, and `left` is still to come.
struct PartialDivision {
  LongDivision division;
  Expr done;
  Expr left;
};

std::optional<PartialDivision> divide_by_some_factor(const Expr& index, const Expr& divisor) {
  if (const auto whole = exact_division(index, divisor)) return PartialDivision{*whole, divisor, 1};
  const std::vector<Expr> factors = factors_of(divisor);
  for (size_t i = 0; i < factors.size() && factors.size() > 1; ++i) {
    const std::optional<LongDivision> division = constant_index(factors[i])
                                                     ? LongDivision{index / factors[i], index % factors[i]}
                                                     : exact_division(index, factors[i]);
    if (!division) continue;
    Expr left = 1;
    for (size_t other = 0; other < factors.size(); ++other) left = other == i ? left : left * factors[other];
    return PartialDivision{*division, factors[i], left};
  }
  return std::nullopt;
}

// Multiples of a sum stay, as taking them out would only add terms.
LongDivision without_multiples(const Expr& index, const Expr& divisor) {
  return divisor->op == Op::kAffine ? LongDivision{0, index} : long_division(index, divisor);
}

Expr quotient_node(const Expr& index, const Expr& divisor) {
  const int64_t least = std::max<int64_t>(divisor->range.least, 1);
  const int64_t most = std::max<int64_t>(divisor->range.most, 1);
  const auto [low, high] = index->range;
  return seal({.op = Op::kQuotient,
               .args = {index, divisor},
               .range = {floor_div(low, low < 0 ? least : most), floor_div(high, high < 0 ? most : least)}});
}

}  // namespace

int64_t saturated_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? -INT64_MAX : INT64_MAX;
}

int64_t saturated_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX;
}

std::vector<IndexTerm> terms_of(const Expr& index) {
  const auto atoms_of = [](const Expr& term) {
    return term->op == Op::kProduct ? term->args : std::vector{term};
  };
  if (index->op != Op::kAffine && index->op != Op::kConstant) return {{1, atoms_of(index)}};
  std::vector<IndexTerm> terms;
  for (size_t i = 0; i < index->args.size(); ++i)
    terms.push_back({index->integers[i], atoms_of(index->args[i])});
  if (index->integer != 0) terms.push_back({index->integer});
  return terms;
}

Expr sum_of(const std::vector<IndexTerm>& terms) {
  std::vector<Expr> monomials;
  std::vector<int64_t> factors;
  for (const IndexTerm& term : terms) {
    monomials.push_back(monomial(term.atoms));
    factors.push_back(term.factor);
  }
  return affine_sum(monomials, factors, 0);
}

Factored factor_out(const Expr& index, const Expr& atom) {
  std::vector<IndexTerm> with;
  std::vector<IndexTerm> without;
  for (IndexTerm& term : terms_of(index)) {
    const auto found = std::ranges::find(term.atoms, atom);
    const bool has_atom = found != term.atoms.end();
    if (has_atom) term.atoms.erase(found);
    (has_atom ? with : without).push_back(std::move(term));
  }
  return {sum_of(with), sum_of(without)};
}

Expr index_product(const Expr& a, const Expr& b) {
  if (a->op == Op::kConstant) return affine_sum({b}, {a->integer}, 0);
  if (b->op == Op::kConstant) return affine_sum({a}, {b->integer}, 0);
  std::vector<IndexTerm> terms;
  const std::vector<IndexTerm> right = terms_of(b);
  for (const IndexTerm& x : terms_of(a)) {
    for (const IndexTerm& y : right) {
      terms.push_back({saturated_product(x.factor, y.factor), x.atoms});
      std::ranges::copy(y.atoms, std::back_inserter(terms.back().atoms));
    }
  }
  return sum_of(terms);
}

Expr open_quotient(const Expr& index, const Expr& divisor) {
  if (divisor->range.most <= 1) return index;
  if (const auto part = divide_by_some_factor(index, divisor)) return part->division.multiple / part->left;
  const auto [multiple, rest] = without_multiples(index, divisor);
  return multiple + quotient_node(rest, divisor);
}

Expr open_remainder(const Expr& index, const Expr& divisor) {
  if (divisor->range.most <= 1) return 0;
  if (const auto part = divide_by_some_factor(index, divisor))
    return part->division.multiple % part->left * part->done + part->division.rest;
  return seal({.op = Op::kModulo,
               .args = {without_multiples(index, divisor).rest, divisor},
               .range = {0, divisor->range.most - 1}});
}

Expr divisor_of(const Expr& division) {
  return division->args.size() == 2 ? division->args[1] : Expr(division->integer);
}

std::optional<Expr> with_quotient_rejoined(const Expr& sum) {
  const std::vector<IndexTerm> terms = terms_of(sum);
  const auto is_there = [&](const IndexTerm& wanted) {
    return std::ranges::any_of(terms, [&](const IndexTerm& term) {
      return term.factor == wanted.factor && term.atoms == wanted.atoms;
    });
  };
  for (const IndexTerm& term : terms) {
    for (const Expr& remainder : term.atoms) {
      if (remainder->op != Op::kModulo && remainder->op != Op::kFloorMod) continue;
      const Expr& whole = remainder->args[0];
      const Expr divisor = divisor_of(remainder);
      const Expr quotient = remainder->op == Op::kModulo ? quotient_node(whole, divisor) : whole / divisor;
      const auto has_quotient = [&](const IndexTerm& other) {
        return std::ranges::count(other.atoms, quotient) > 0;
      };
      if (std::ranges::none_of(terms, has_quotient)) continue;
      const auto [factor, rest] = factor_out(sum, remainder);
      const Expr partner = factor * divisor * quotient;
      if (std::ranges::all_of(terms_of(partner), is_there)) return rest - partner + factor * whole;
    }
  }
  return std::nullopt;
}

}  // namespace autotune
