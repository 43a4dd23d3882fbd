// An extent, a stride or a count: a number, or a formula of sizes that each call gives.
//
// A size is a named variable with a range. A formula is an index expression over sizes, kept in the canonical
// form of expr.h, so two that are spelled alike after expansion are equal. It never turns into a number
// unasked: `most` serves allocation and the choice of tiles, and only `fixed` depends on its being known.
#pragma once

#include <fmt/format.h>

#include <compare>
#include <concepts>
#include <map>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "support/error.h"

namespace autotune {

// Its name is an identifier, as in C.
struct OpenSize {
  std::string name;
  Range range;

  bool operator==(const OpenSize&) const = default;
};
using OpenSizes = std::vector<OpenSize>;
using SizeValues = std::map<std::string, int64_t>;
// The values that matter most to the user, by the name of a size.
using TypicalSizes = std::map<std::string, std::vector<int64_t>>;

// A formula met something that needs a number, or a comparison that goes both ways within the ranges.
struct NeedsFixedSize : InputError {
  using InputError::InputError;
};

class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T number) : number_(static_cast<int64_t>(number)) {}
  explicit Dim(const OpenSize& size);
  explicit Dim(const Expr& index);
  operator Expr() const { return formula_ ? formula_ : Expr(number_); }

  bool is_fixed() const { return !formula_; }
  // Throws NeedsFixedSize.
  int64_t fixed() const;
  // Bounds, which a formula that both rises and falls with a size may never reach.
  int64_t least() const { return formula_ ? formula_->range.least : number_; }
  int64_t most() const { return formula_ ? formula_->range.most : number_; }
  // `values` has each of its sizes.
  int64_t at(const SizeValues& values) const;
  // At all sizes. The divisor is not negative.
  bool is_multiple_of(const Dim& divisor) const;
  uint64_t hash() const { return formula_ ? formula_->hash : static_cast<uint64_t>(number_); }

  // These throw InputError if they overflow.
  friend Dim operator+(const Dim& a, const Dim& b) { return a.plus(b, 1); }
  friend Dim operator-(const Dim& a, const Dim& b) { return a.plus(b, -1); }
  friend Dim operator-(const Dim& a) { return a.times(-1); }
  friend Dim operator*(const Dim& a, const Dim& b) { return a.times(b); }
  // Rounded down. The divisor is positive; at sizes that make it 0 the result is some number.
  friend Dim operator/(const Dim& a, const Dim& b) { return a.over(b); }
  friend Dim operator%(const Dim& a, const Dim& b) { return a.modulo(b); }
  friend Dim ceil_div(const Dim& a, const Dim& b) { return (a + (b - 1)) / b; }
  friend Dim round_up(const Dim& a, const Dim& b) { return ceil_div(a, b) * b; }
  friend Dim min(const Dim& a, const Dim& b) { return a.extreme(Op::kMin, b); }
  friend Dim max(const Dim& a, const Dim& b) { return a.extreme(Op::kMax, b); }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator-=(const Dim& other) { return *this = *this - other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }
  Dim& operator/=(const Dim& other) { return *this = *this / other; }

  // Whether they are the same formula. Two that differ may still have one value in some call.
  friend bool operator==(const Dim& a, const Dim& b) { return a.is_same(b); }
  // These throw NeedsFixedSize unless the answer is the same at all sizes. `less` and `at_least` of expr.h
  // give a condition instead.
  friend bool operator<(const Dim& a, const Dim& b) { return a.is_below(b); }
  friend bool operator>(const Dim& a, const Dim& b) { return b < a; }
  friend bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
  friend bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

 private:
  Dim plus(const Dim& other, int64_t sign) const;
  Dim times(const Dim& other) const;
  Dim over(const Dim& divisor) const;
  Dim modulo(const Dim& divisor) const;
  Dim extreme(Op min_or_max, const Dim& other) const;
  bool is_same(const Dim& other) const;
  bool is_below(const Dim& other) const;

  int64_t number_ = 0;
  Expr formula_;
};
using Dims = std::vector<Dim>;

inline Dims dims_of(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }
std::vector<int64_t> fixed(const Dims& dims);
std::vector<int64_t> upper_ends(const Dims& dims);
std::vector<int64_t> values_at(const Dims& dims, const SizeValues& values);
bool are_fixed(const Dims& dims);
Dim product_of(const Dims& dims);

// Counts from 0 to below the extent, and knows it: comparing it with the extent leaves no guard.
Expr counter(std::string name, const Dim& extent);

// Whether an index or a condition on indices depends on nothing but sizes.
bool is_formula(const Expr& expr);
// Whether such a condition holds at these sizes.
bool holds_at(const Expr& condition, const SizeValues& values);
// Sorted by name.
OpenSizes sizes_of(const Expr& expr);
// Puts these formulas or numbers in place of the sizes that they name, and leaves the others open.
Expr with_sizes(const Expr& expr, const std::map<std::string, Dim>& sizes);

// As in Python: "12*batch*((tokens + 1)//2)". It also spells a condition on sizes.
std::string formula_text(const Expr& formula);

}  // namespace autotune

template <>
struct fmt::formatter<autotune::Dim> : fmt::formatter<std::string> {
  auto format(const autotune::Dim& dim, fmt::format_context& context) const {
    return fmt::formatter<std::string>::format(autotune::formula_text(dim), context);
  }
};
