// The constructors of index expressions and conditions, with their simplification rules.
#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/dim.h"
#include "ir/node.h"
#include "ir/polynomial.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {
namespace {

struct Sum {
  std::vector<std::pair<Expr, int64_t>> terms;
  int64_t constant = 0;

  void add(const Expr& index, int64_t factor) {
    if (index->op == Op::kConstant) {
      constant = saturated_sum(constant, saturated_product(factor, index->integer));
    } else if (index->op == Op::kAffine) {
      constant = saturated_sum(constant, saturated_product(factor, index->integer));
      for (size_t i = 0; i < index->args.size(); ++i)
        add(index->args[i], saturated_product(factor, index->integers[i]));
    } else if (const auto same = std::ranges::find(terms, index, &std::pair<Expr, int64_t>::first);
               same != terms.end()) {
      same->second = saturated_sum(same->second, factor);
    } else {
      terms.emplace_back(index, factor);
    }
  }

  // c * (x / c) + x % c is x, so an index taken apart and put together again costs nothing.
  bool rejoin_quotient() {
    for (auto& [remainder, factor] : terms) {
      if (remainder->op != Op::kFloorMod || factor == 0) continue;
      const Expr whole = remainder->args[0];
      const Expr quotient = floor_quotient(whole, remainder->integer);
      for (auto& [term, term_factor] : terms) {
        if (term != quotient || term_factor != factor * remainder->integer) continue;
        term_factor = 0;
        add(whole, std::exchange(factor, 0));
        return true;
      }
    }
    return false;
  }

  Expr finish() {
    while (rejoin_quotient()) {
    }
    std::erase_if(terms, [](const auto& term) { return term.second == 0; });
    if (terms.empty()) return constant;
    if (terms.size() == 1 && terms[0].second == 1 && constant == 0) return terms[0].first;
    std::ranges::sort(terms, {}, [](const auto& term) { return term.first->hash; });
    Node node{.op = Op::kAffine, .integer = constant, .range = {constant, constant}};
    node.args.reserve(terms.size());
    node.integers.reserve(terms.size());
    for (auto& [term, factor] : terms) {
      const auto [least, most] = term->range;
      node.range.least =
          saturated_sum(node.range.least, saturated_product(factor, factor > 0 ? least : most));
      node.range.most = saturated_sum(node.range.most, saturated_product(factor, factor > 0 ? most : least));
      node.args.push_back(std::move(term));
      node.integers.push_back(factor);
    }
    const Expr sum = seal(std::move(node));
    return sum->is_open ? with_quotient_rejoined(sum).value_or(sum) : sum;
  }
};

// index = divisor * multiple + rest.
struct Division {
  Expr multiple;
  Expr rest;
  Range quotient;  // of rest
};

Division divide(const Expr& index, int64_t divisor) {
  expect(divisor > 0, "an index is divided only by a positive constant");
  Sum whole;
  whole.add(index, 1);
  Sum multiple{.constant = floor_div(whole.constant, divisor)};
  Sum rest{.constant = floor_mod(whole.constant, divisor)};
  for (const auto& [term, factor] : whole.terms) {
    if (factor % divisor == 0) {
      multiple.add(term, factor / divisor);
    } else {
      rest.add(term, factor);
    }
  }
  const Expr left = rest.finish();
  return {
      multiple.finish(), left, {floor_div(left->range.least, divisor), floor_div(left->range.most, divisor)}};
}

// index = factor * coarse + fine, with 0 <= fine < factor. Such as a tile's number and a place within it.
struct Digits {
  int64_t factor = 1;
  Expr coarse;
  Expr fine;
};

// With the largest factor that divides `multiple_of`, if there is one above 1.
std::optional<Digits> digits_of(const Expr& index, int64_t multiple_of) {
  if (index->op != Op::kAffine) return std::nullopt;
  std::optional<Digits> best;
  for (const int64_t coefficient : index->integers) {
    const int64_t factor = std::gcd(coefficient, multiple_of);
    if (factor <= (best ? best->factor : 1)) continue;
    const auto [multiple, rest, quotient] = divide(index, factor);
    if (quotient.least == quotient.most)
      best = {factor, multiple + quotient.least, rest - quotient.least * factor};
  }
  return best;
}

// (x / c + y) / d is (x + c * y) / (c * d). So the size after several strides has one spelling.
std::optional<Expr> as_one_quotient(const Expr& index, int64_t divisor) {
  if (!index->is_open || index->op != Op::kAffine || !is_formula(index)) return std::nullopt;
  for (size_t i = 0; i < index->args.size(); ++i) {
    const Expr& inner = index->args[i];
    if (inner->op == Op::kFloorDiv && index->integers[i] == 1)
      return floor_quotient(inner->args[0] + (index - inner) * inner->integer, inner->integer * divisor);
  }
  return std::nullopt;
}

}  // namespace

Expr affine_sum(const std::vector<Expr>& terms, const std::vector<int64_t>& factors, int64_t constant) {
  Sum sum{.constant = constant};
  for (size_t i = 0; i < terms.size(); ++i) sum.add(terms[i], factors[i]);
  return sum.finish();
}

Expr floor_quotient(const Expr& index, int64_t divisor) {
  const auto [multiple, rest, quotient] = divide(index, divisor);
  if (quotient.least == quotient.most) return multiple + quotient.least;
  if (rest->op == Op::kFloorDiv) return multiple + floor_quotient(rest->args[0], rest->integer * divisor);
  if (const auto digits = digits_of(rest, divisor))
    return multiple + floor_quotient(digits->coarse, divisor / digits->factor);
  if (const std::optional<Expr> merged = as_one_quotient(rest, divisor)) return multiple + *merged;
  return multiple + seal({.op = Op::kFloorDiv, .integer = divisor, .args = {rest}, .range = quotient});
}

Expr floor_remainder(const Expr& index, int64_t divisor) {
  const auto [multiple, rest, quotient] = divide(index, divisor);
  if (quotient.least == quotient.most) return rest - quotient.least * divisor;
  if (const auto digits = digits_of(rest, divisor))
    return digits->coarse % (divisor / digits->factor) * digits->factor + digits->fine;
  return seal({.op = Op::kFloorMod, .integer = divisor, .args = {rest}, .range = {0, divisor - 1}});
}

Expr index_extreme(Op min_or_max, const Expr& a, const Expr& b) {
  const bool smaller = min_or_max == Op::kMin;
  const Expr difference = a - b;
  if (difference->range.most <= 0 || (difference->is_open && is_never_negative(b - a)))
    return smaller ? a : b;
  if (is_never_negative(difference)) return smaller ? b : a;
  const auto pick = [&](int64_t x, int64_t y) { return smaller ? std::min(x, y) : std::max(x, y); };
  return seal({.op = min_or_max,
               .args = {a, b},
               .range = {pick(a->range.least, b->range.least), pick(a->range.most, b->range.most)}});
}

Expr non_negative(const Expr& index) {
  if (is_never_negative(index)) return Expr::boolean(true);
  if (index->range.most < 0 || (index->is_open && is_never_negative(-1 - index))) return Expr::boolean(false);
  // Where the lanes are all within one step of the other terms, they all agree.
  if (index->lanes > 1 && index->op == Op::kAffine) {
    int64_t step = 0;
    for (size_t i = 0; i < index->args.size(); ++i)
      step = index->args[i]->lanes > 1 ? step : std::gcd(step, index->integers[i]);
    if (const auto digits = step > 1 ? digits_of(index, step) : std::nullopt)
      return non_negative(digits->coarse);
  }
  return seal({.op = Op::kNonNegative, .type = DType::kBool, .args = {index}});
}

Expr all_of(const std::vector<Expr>& conditions) {
  std::vector<Expr> parts;
  const auto add = [&](const Expr& part) {
    if (std::ranges::find(parts, part) == parts.end()) parts.push_back(part);
  };
  for (const Expr& condition : conditions) {
    if (is_false(condition)) return condition;
    if (condition->op == Op::kAll) {
      std::ranges::for_each(condition->args, add);
    } else if (!is_true(condition)) {
      add(condition);
    }
  }
  if (parts.empty()) return Expr::boolean(true);
  return parts.size() == 1 ? parts[0]
                           : seal({.op = Op::kAll, .type = DType::kBool, .args = std::move(parts)});
}

}  // namespace autotune
