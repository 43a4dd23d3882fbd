#include "model/patterns.h"

#include <algorithm>

namespace autotune::graph {
namespace {

using Matches = std::vector<PatternMatch>;

void append(Matches& all, const Matches& more) { all.insert(all.end(), more.begin(), more.end()); }

void add_node(PatternMatch& match, const Operation* node) {
  if (std::ranges::count(match.nodes, node) == 0) match.nodes.push_back(node);
}

const Operation* producer_within(const Dataflow& flow, ValueId value, const PatternMatch& match) {
  const bool has_name =
      std::ranges::any_of(match.values, [&](const auto& named) { return named.second == value; });
  const Operation* node = flow.producer(value);
  return has_name || node == nullptr || node->dynamic ? nullptr : node;
}

struct Factor {
  ValueId value = kAbsent;
  bool divides = false;

  auto operator<=>(const Factor&) const = default;
};

Matches matches_in_order(const Dataflow& flow, const std::vector<Pattern>& patterns,
                         const std::vector<Factor>& factors, const PatternMatch& match) {
  Matches found = {match};
  for (size_t i = 0; i < factors.size(); ++i) {
    const auto [value, divides] = factors[i];
    if (divides && patterns[i].kind != Pattern::Kind::kNumber) return {};
    Matches extended;
    for (const PatternMatch& partial : found) {
      append(extended, divides ? matches(flow, pattern::number(1 / patterns[i].number), value, partial)
                               : matches(flow, patterns[i], value, partial));
    }
    found = std::move(extended);
  }
  return found;
}

Matches matches_in_any_order(const Dataflow& flow, const std::vector<Pattern>& patterns,
                             std::vector<Factor> factors, const PatternMatch& match) {
  Matches found;
  std::ranges::sort(factors);
  do {
    append(found, matches_in_order(flow, patterns, factors, match));
  } while (std::ranges::next_permutation(factors).found);
  return found;
}

Matches matches_of_node(const Dataflow& flow, const Pattern& pattern, ValueId value, PatternMatch match) {
  const Operation* node = flow.producer(value);
  if (node == nullptr || !node->is(pattern.text) || node->dynamic) return {};
  if (node->inputs.size() != pattern.parts.size()) return {};
  add_node(match, node);
  std::vector<Factor> inputs;
  for (const ValueId input : node->inputs) inputs.push_back({input});
  return is_any(*node, {"Add", "Mul", "Max", "Min"})
             ? matches_in_any_order(flow, pattern.parts, inputs, match)
             : matches_in_order(flow, pattern.parts, inputs, match);
}

Matches matches_of_product(const Dataflow& flow, const Pattern& pattern, ValueId value, PatternMatch match) {
  std::vector<Factor> factors = {{value}};
  for (size_t i = 0; i < factors.size() && factors.size() <= pattern.parts.size();) {
    const Operation* node = factors[i].divides ? nullptr : producer_within(flow, factors[i].value, match);
    if (node == nullptr || !is_any(*node, {"Mul", "Div"})) {
      ++i;
      continue;
    }
    add_node(match, node);
    factors[i] = {node->input(0)};
    factors.push_back({node->input(1), node->is("Div")});
  }
  if (factors.size() != pattern.parts.size()) return {};
  return matches_in_any_order(flow, pattern.parts, std::move(factors), match);
}

}  // namespace

namespace pattern {

Pattern named(std::string_view name) { return {.text = name}; }
Pattern number(double value) { return {.kind = Pattern::Kind::kNumber, .number = value}; }
Pattern op(std::string_view name, std::vector<Pattern> inputs) {
  return {.kind = Pattern::Kind::kNode, .text = name, .parts = std::move(inputs)};
}
Pattern product(std::vector<Pattern> factors) {
  return {.kind = Pattern::Kind::kProduct, .parts = std::move(factors)};
}
Pattern either(std::vector<Pattern> choices) {
  return {.kind = Pattern::Kind::kEither, .parts = std::move(choices)};
}

}  // namespace pattern

bool is_spelling_of(double written, double number) {
  constexpr double kSixDigits = 5e-6;
  const bool has_exact_form = static_cast<float>(number) == number;
  return std::abs(written - number) <= (has_exact_form ? 0 : kSixDigits * std::abs(number));
}

Matches matches(const Dataflow& flow, const Pattern& pattern, ValueId value, const PatternMatch& known) {
  Matches found;
  if (value == kAbsent || !flow[value].shape) return found;
  switch (pattern.kind) {
    case Pattern::Kind::kNamed:
      if (known[pattern.text] != kAbsent && known[pattern.text] != value) break;
      found.push_back(known);
      found.back().values[pattern.text] = value;
      break;
    case Pattern::Kind::kNumber:
      if (const std::optional<double> scalar = flow[value].scalar()) {
        const ElementType type = flow[value].type;
        if (is_spelling_of(*scalar, pattern.number) ||
            (is_real(type) && *scalar == rounded_to(type, pattern.number)))
          found.push_back(known);
      }
      break;
    case Pattern::Kind::kNode: return matches_of_node(flow, pattern, value, known);
    case Pattern::Kind::kProduct: return matches_of_product(flow, pattern, value, known);
    case Pattern::Kind::kEither:
      for (const Pattern& choice : pattern.parts) append(found, matches(flow, choice, value, known));
      break;
  }
  return found;
}

double rounded_to(ElementType type, double number) { return Literal::of_reals({number}, {}, type).real(0); }

}  // namespace autotune::graph
