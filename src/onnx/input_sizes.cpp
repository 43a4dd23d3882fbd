#include "onnx/input_sizes.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

constexpr Range kRangeOnTrial{1, 1 << 20};

bool mentions_size(const Expr& formula, const OpenSize& size) {
  return std::ranges::count(sizes_of(formula), size) > 0;
}

std::optional<Dim> formula_in_name(std::string_view name, const std::map<std::string, Dim>& known) {
  constexpr size_t kLongestFormula = 200;
  if (name.size() > kLongestFormula) return std::nullopt;
  size_t sign = name.find_last_of("+-");
  if (sign == std::string_view::npos) sign = name.rfind('*');
  if (sign == std::string_view::npos) {
    const std::string word(trimmed(name));
    if (known.contains(word)) return known.at(word);
    return parse_number<int32_t>(word);
  }
  const std::optional<Dim> a = formula_in_name(name.substr(0, sign), known);
  const std::optional<Dim> b = formula_in_name(name.substr(sign + 1), known);
  if (!a || !b) return std::nullopt;
  return name[sign] == '+' ? *a + *b : name[sign] == '-' ? *a - *b : *a * *b;
}

// A mask is often cut to the length that it should have, so the answer may be one side of a minimum.
std::optional<Dim> solve_for(const OpenSize& size, const Equality& equality) {
  const Dim difference = equality.first - equality.second;
  if (!mentions_size(difference, size)) return std::nullopt;
  Dims candidates{Dim(size) - difference, Dim(size) + difference};
  for (const Expr& minimum : parts_of(difference, Op::kMin)) {
    for (const Expr& side : minimum->args) candidates.emplace_back(side);
  }
  for (const Dim& candidate : candidates) {
    if (mentions_size(candidate, size) || candidate.least() < 0) continue;
    if (Dim(with_sizes(difference, {{size.name, candidate}})) == 0) return candidate;
  }
  return std::nullopt;
}

}  // namespace

Shape InputSizes::resolved(Shape shape) const {
  for (Dim& extent : shape) extent = Dim(with_sizes(extent, replaced_));
  return shape;
}

Dim InputSizes::bind(const std::string& label, const ExtentRange& range) {
  if (range.is_fixed()) return dims_[label] = range.least;
  made_.push_back({unused_size_name(label, made_), {range.least, range.most}});
  return dims_[label] = Dim(made_.back());
}

void InputSizes::leave_unbound(const std::string& label, std::optional<int64_t> fallback) {
  bind(label, {kRangeOnTrial.least, kRangeOnTrial.most});
  unbound_.push_back({label, made_.back(), fallback});
}

bool InputSizes::mentions_unbound(const Dim& formula) const {
  return std::ranges::any_of(unbound_, [&](const Unbound& dim) { return mentions_size(formula, dim.size); });
}

void InputSizes::replace(const OpenSize& size, const Dim& formula) {
  const std::map<std::string, Dim> change{{size.name, formula}};
  for (auto* dims : {&dims_, &replaced_}) {
    for (auto& [name, dim] : *dims) dim = Dim(with_sizes(dim, change));
  }
  for (SizeRule& rule : rules_) rule.holds = with_sizes(rule.holds, change);
  replaced_[size.name] = formula;
}

// A language model may have such a dimension for each layer's cache.
void InputSizes::note_formula(const std::string& label, const Dim& formula) {
  constexpr size_t kMostNotes = 3;
  if (notes_.size() < kMostNotes)
    notes_.push_back(fmt::format("the dimension '{}' follows from the others: it is {}", label, formula));
}

bool InputSizes::tie(const std::vector<Equality>& equalities, const OpenSizes& order) {
  bool has_tied = false;
  for (const auto& [a, b] : equalities) {
    const Shape sides = resolved({a, b});
    has_tied |= tie_unbound({sides[0], sides[1]}) || tie_ranged({sides[0], sides[1]}, order);
  }
  return has_tied;
}

// A number is believed only of a name that is a formula. Any other may just as well be broadcast.
bool InputSizes::tie_unbound(const Equality& equality) {
  for (auto dim = unbound_.begin(); dim != unbound_.end(); ++dim) {
    const std::optional<Dim> formula = solve_for(dim->size, equality);
    if (!formula || mentions_unbound(*formula) ||
        (formula->is_fixed() && !formula_in_name(dim->label, dims_)))
      continue;
    replace(dim->size, *formula);
    note_formula(dim->label, *formula);
    unbound_.erase(dim);
    return true;
  }
  return false;
}

bool InputSizes::tie_ranged(const Equality& equality, const OpenSizes& order) {
  for (auto size = order.rbegin(); size != order.rend(); ++size) {
    const auto& [a, b] = equality;
    const Dim formula = a == Dim(*size) ? b : a;
    if ((a != Dim(*size) && b != Dim(*size)) || formula.is_fixed() || mentions_size(formula, *size) ||
        mentions_unbound(a) || mentions_unbound(b))
      continue;
    const auto [least, most] = size->range;
    const Expr is_in_range = all_of({at_least(formula, least), at_least(most, formula)});
    if (is_false(is_in_range)) continue;
    replace(*size, formula);
    note_formula(size->name, formula);
    if (!is_true(is_in_range))
      rules_.push_back({is_in_range, fmt::format("{} is {}, and must be from {} to {}", size->name, formula,
                                                 least, most)});
    return true;
  }
  return false;
}

bool InputSizes::settle_unbound() {
  const std::vector<Unbound> left = std::exchange(unbound_, {});
  for (const Unbound& dim : left) dims_.erase(dim.label);
  for (const auto& [label, size, fallback] : left) {
    // ONNX Runtime's exports of language models have these names.
    std::optional<Dim> formula = formula_in_name(
        label == "total_sequence_length" ? "past_sequence_length + sequence_length" : label, dims_);
    if (formula && (formula->least() < 0 || (fallback && formula->is_fixed()))) formula.reset();
    if (formula) note_formula(label, *formula);
    if (!formula) formula = fallback;
    if (!formula) continue;
    dims_[label] = *formula;
    replace(size, *formula);
  }
  return !left.empty();
}

}  // namespace autotune::graph
