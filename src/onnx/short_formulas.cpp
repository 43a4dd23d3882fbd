#include "onnx/short_formulas.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "support/arithmetic.h"

namespace autotune::graph {
namespace {

constexpr int64_t kWidestTriedRange = 1 << 14;
constexpr size_t kMostRememberedFormulas = 1 << 12;
constexpr int kMostPartsOfExtent = 256;

// It stops counting beyond the limit.
int counted_parts(const Expr& formula, int so_far = 0) {
  ++so_far;
  for (const Expr& arg : formula->args) {
    if (so_far <= kMostPartsOfExtent) so_far = counted_parts(arg, so_far);
  }
  return so_far;
}

// Whether it is a * (x // c) + d already, for an x that is linear.
bool is_one_step(const Expr& formula, bool may_divide = true) {
  if (formula->op == Op::kAffine)
    return formula->args.size() == 1 && is_one_step(formula->args[0], may_divide);
  return formula->op == Op::kFloorDiv ? may_divide && is_one_step(formula->args[0], false)
                                      : formula->args.empty();
}

// The staircase that has these values, from the size's lower end on.
std::optional<Dim> staircase_through(const std::vector<int64_t>& values, const OpenSize& size) {
  const auto next_step = [&](int64_t from) {
    return std::find_if(values.begin() + from, values.end(),
                        [&](int64_t value) { return value != values[from]; }) -
           values.begin();
  };
  const int64_t first = next_step(0);
  if (first == std::ssize(values)) return values[0];
  const int64_t second = next_step(first);
  const int64_t width = second < std::ssize(values) ? second - first : std::ssize(values);
  const int64_t rise = values[first] - values[0];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != values[first] + rise * floor_div(i - first, width)) return std::nullopt;
  }
  return (Dim(size) - size.range.least - first) / width * rise + values[first];
}

std::optional<Dim> as_staircase(const Dim& formula) {
  constexpr int64_t kLargestValue = int64_t{1} << 40;
  const OpenSizes sizes = sizes_of(formula);
  const auto& [name, range] = sizes[0];
  if (sizes.size() > 1 || range.most - range.least > kWidestTriedRange) return std::nullopt;
  std::vector<int64_t> values;
  SizeValues at{{name, range.least}};
  for (int64_t& size = at[name]; size <= range.most; ++size) {
    values.push_back(formula.at(at));
    if (values.back() < -kLargestValue || values.back() > kLargestValue) return std::nullopt;
  }
  return staircase_through(values, sizes[0]);
}

// x - x % c is c * (x // c), which mentions x once.
Dim with_remainders_cancelled(const Dim& formula) {
  const Expr sum = formula;
  Dim shortest = formula;
  for (size_t i = 0; sum->op == Op::kAffine && i < sum->args.size(); ++i) {
    const Expr& term = sum->args[i];
    if (term->op != Op::kFloorMod) continue;
    const Dim whole(term->args[0]);
    // The remainder goes first, or the algebra would join it to the quotient again.
    const Dim expanded = shortest - Dim(term) * sum->integers[i] +
                         (whole - whole / term->integer * term->integer) * sum->integers[i];
    if (counted_parts(expanded) < counted_parts(shortest)) shortest = expanded;
  }
  return shortest;
}

}  // namespace

Dim shortened(const Dim& formula) {
  if (formula.is_fixed() || is_one_step(formula) || is_too_long(formula)) return formula;
  // Every block of a model asks again.
  thread_local std::unordered_map<uint64_t, Dim> known;
  if (const auto found = known.find(formula.hash()); found != known.end()) return found->second;
  if (known.size() >= kMostRememberedFormulas) known.clear();
  const std::optional<Dim> staircase = as_staircase(formula);
  return known[formula.hash()] = staircase ? *staircase : with_remainders_cancelled(formula);
}

bool is_too_long(const Dim& formula) {
  return !formula.is_fixed() && counted_parts(formula) > kMostPartsOfExtent;
}

}  // namespace autotune::graph
