#include "onnx/einsum.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "support/text.h"

namespace autotune::graph {
namespace {

// An Einsum stays one task, with the key that logs know it by, unless it takes more products than this and
// its steps take this many times fewer.
constexpr double kFewProducts = 0x1p34;
constexpr double kLeastSaving = 16;
// The search for a pair looks at no more operands than these, so that its time is linear.
constexpr size_t kMostCandidates = 16;

// Takes the dots of its ellipsis for one.
std::string checked_term(std::string term) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots + 1, 2);
  for (size_t i = 0; i < term.size(); ++i) {
    require(i == dots || std::isalpha(static_cast<unsigned char>(term[i])) != 0,
            "each term of its equation must be letters, with at most one \"...\"");
  }
  return term;
}

// Greedy: it always takes the pair that leaves least behind.
class EinsumPlanner {
 public:
  EinsumPlanner(const Equation& equation, const std::map<char, double>& extents)
      : terms_(equation.inputs), extents_(extents) {
    for (const char label : joined(terms_, "") + equation.output) ++uses_[label];
    std::vector<size_t> left;
    for (size_t i = 0; i < equation.inputs.size(); ++i) {
      const bool has_own_sum = volume_of(kept_labels({i})) < volume_of(terms_[i]);
      left.push_back(has_own_sum ? add_step({i}) : i);
    }
    while (left.size() > 1) {
      const std::vector<size_t> pair = best_pair(left);
      for (const size_t operand : pair) std::erase(left, operand);
      left.insert(left.begin(), add_step(pair));
    }
    if (!steps.empty()) steps.back().equation.output = equation.output;
  }

  double volume_of(const std::string& labels) const {
    double volume = 1;
    for (const char label : std::set<char>(labels.begin(), labels.end())) volume *= extents_.at(label);
    return volume;
  }

  std::vector<EinsumStep> steps;
  double products = 0;

 private:
  std::string labels_in(const std::vector<size_t>& operands) const {
    std::string labels;
    for (const size_t operand : operands) labels += terms_[operand];
    return labels;
  }

  // Those that another operand or the output has too.
  std::string kept_labels(const std::vector<size_t>& operands) const {
    const std::string labels = labels_in(operands);
    std::string kept;
    for (const char label : labels) {
      if (uses_.at(label) > std::ranges::count(labels, label) && kept.find(label) == std::string::npos)
        kept += label;
    }
    return kept;
  }

  std::vector<size_t> best_pair(const std::vector<size_t>& operands) const {
    std::vector<std::vector<size_t>> pairs;
    for (size_t second = 1; second < std::min(operands.size(), kMostCandidates); ++second) {
      for (size_t first = 0; first < second; ++first) pairs.push_back({operands[first], operands[second]});
    }
    return std::ranges::min(pairs, {}, [&](const std::vector<size_t>& pair) {
      const double growth =
          volume_of(kept_labels(pair)) - volume_of(terms_[pair[0]]) - volume_of(terms_[pair[1]]);
      return std::pair(growth, volume_of(labels_in(pair)));
    });
  }

  size_t add_step(const std::vector<size_t>& operands) {
    Equation equation{.output = kept_labels(operands)};
    for (const size_t operand : operands) equation.inputs.push_back(terms_[operand]);
    products += volume_of(labels_in(operands));
    for (const char label : labels_in(operands)) --uses_[label];
    for (const char label : equation.output) ++uses_[label];
    terms_.push_back(equation.output);
    steps.push_back({operands, std::move(equation)});
    return terms_.size() - 1;
  }

  std::vector<std::string> terms_;
  const std::map<char, double>& extents_;
  std::map<char, int64_t> uses_;  // by the operands that are left, and the output
};

}  // namespace

std::string Equation::text() const {
  std::string text;
  for (const char label : joined(inputs, ",") + "->" + output) text.append(label == '.' ? 3 : 1, label);
  return text;
}

Equation equation_of(const Operation& einsum) {
  std::string text = einsum.text("equation", "");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");

  Equation equation{.inputs = {""}};
  for (const char label : text.substr(0, arrow)) {
    if (label == ',') {
      equation.inputs.emplace_back();
    } else {
      equation.inputs.back() += label;
    }
  }
  std::map<char, int> uses;
  for (std::string& term : equation.inputs) {
    term = checked_term(term);
    for (const char label : term) ++uses[label];
  }
  if (arrow != std::string::npos) {
    equation.output = checked_term(text.substr(arrow + 2));
    return equation;
  }
  // The implicit output: the ellipsis, which sorts first, and then the labels that occur once.
  for (const auto& [label, count] : uses) {
    if (label == '.' || count == 1) equation.output += label;
  }
  return equation;
}

std::vector<EinsumStep> cheaper_steps(const Equation& equation, const std::map<char, double>& extents) {
  EinsumPlanner planner(equation, extents);
  const double at_once = planner.volume_of(joined(equation.inputs, ""));
  if (at_once <= kFewProducts || at_once <= kLeastSaving * planner.products) return {};
  return std::move(planner.steps);
}

}  // namespace autotune::graph
