#include "report/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>

#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxColumns = 64;
constexpr size_t kMaxValues = 256;
// Of any false claim in a log whose failures fall at random.
constexpr double kFalseClaimChance = 0.01;
// A rule is worth saying if it makes the failure this many times as likely, and covers this share of them.
constexpr double kLeastLift = 3;
constexpr double kLeastShare = 0.15;
constexpr size_t kMaxConditions = 3;
constexpr int kMaxRulesOfKind = 3;

struct Count {
  int64_t trials = 0;
  int64_t failures = 0;

  Count operator+(const Count& other) const { return {trials + other.trials, failures + other.failures}; }
  double rate() const { return trials > 0 ? static_cast<double>(failures) / static_cast<double>(trials) : 0; }
};

double log_choose(int64_t n, int64_t k) {
  const auto log_factorial = [](int64_t x) { return std::lgamma(static_cast<double>(x) + 1); };
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

// The logarithm of the chance that so many of all the failures, or more, fall into the part.
double log_chance(const Count& part, const Count& all) {
  const int64_t passes = all.trials - all.failures;
  double term = 1;
  double sum = 0;
  for (int64_t k = part.failures; k <= std::min(all.failures, part.trials) && term > 1e-9 * sum; ++k) {
    sum += term;
    term *= static_cast<double>((all.failures - k) * (part.trials - k)) /
            static_cast<double>((k + 1) * (passes - part.trials + k + 1));
  }
  return log_choose(all.failures, part.failures) + log_choose(passes, part.trials - part.failures) -
         log_choose(all.trials, part.trials) + std::log(sum);
}

bool meets(const Json& value, const FailureRule::Condition& condition) {
  if (condition.relation == "==") return value == condition.value;
  if (!value.is_number()) return false;
  return condition.relation == ">=" ? value.as_number() >= condition.value.as_number()
                                    : value.as_number() <= condition.value.as_number();
}

}  // namespace

// For one kind of failure.
class ConfigTable::Search {
 public:
  using Rows = std::vector<size_t>;

  struct Split {
    FailureRule::Condition condition;
    Rows inside;
  };

  Search(const ConfigTable& table, ErrorNo error_no, double searches)
      : table_(table), error_no_(error_no), searches_(searches) {}

  Count count(const Rows& rows) const {
    return {std::ssize(rows),
            std::ranges::count_if(rows, [&](size_t row) { return table_.outcomes_[row] == error_no_; })};
  }

  // The most surprising condition, if it is surprising enough.
  std::optional<Split> best_split(const Rows& rows) const {
    const Count all = count(rows);
    double least = 0;
    double examined = 0;
    std::optional<std::pair<const Column*, FailureRule::Condition>> best;
    for (const Column& column : table_.columns_) {
      for (const auto& [condition, part] : conditions_on(column, rows)) {
        ++examined;
        const Count rest{all.trials - part.trials, all.failures - part.failures};
        if (rest.trials == 0 || part.rate() <= kLeastLift * rest.rate() ||
            static_cast<double>(part.failures) < kLeastShare * static_cast<double>(all.failures)) {
          continue;
        }
        if (const double chance = log_chance(part, all); chance < least) {
          least = chance;
          best = {&column, condition};
        }
      }
    }
    if (!best || least + std::log(examined * searches_) > std::log(kFalseClaimChance)) return std::nullopt;
    Split split{best->second};
    const Column& column = *best->first;
    std::ranges::copy_if(rows, std::back_inserter(split.inside), [&](size_t row) {
      return column.cells[row] >= 0 && meets(column.values[column.cells[row]], split.condition);
    });
    return split;
  }

 private:
  std::vector<std::pair<FailureRule::Condition, Count>> conditions_on(const Column& column,
                                                                      const Rows& rows) const {
    std::vector<Count> counts(column.values.size());
    for (const size_t row : rows) {
      if (const int cell = column.cells[row]; cell >= 0)
        counts[cell] = counts[cell] + Count{1, table_.outcomes_[row] == error_no_ ? 1 : 0};
    }
    std::vector<std::pair<FailureRule::Condition, Count>> conditions;
    std::map<double, size_t> numbers;
    for (size_t v = 0; v < counts.size(); ++v) {
      if (counts[v].trials > 0 && column.values[v].is_number())
        numbers.emplace(column.values[v].as_number(), v);
    }
    // Of equally good conditions the first is kept, and among many sizes a bound says more than one value.
    const auto add_bounds = [&](auto first, const auto& last, const char* relation) {
      for (Count so_far; first != last && numbers.size() > 2; ++first) {
        so_far = so_far + counts[first->second];
        conditions.push_back({{column.knob, relation, column.values[first->second]}, so_far});
      }
    };
    add_bounds(numbers.rbegin(), numbers.rend(), ">=");
    add_bounds(numbers.begin(), numbers.end(), "<=");
    for (size_t v = 0; v < counts.size(); ++v) {
      if (counts[v].trials > 0) conditions.push_back({{column.knob, "==", column.values[v]}, counts[v]});
    }
    return conditions;
  }

  const ConfigTable& table_;
  ErrorNo error_no_;
  double searches_;
};

void ConfigTable::add_cell(const std::string& knob, const Json& value) {
  auto column = std::ranges::find(columns_, knob, &Column::knob);
  if (column == columns_.end()) {
    if (columns_.size() == kMaxColumns) return;
    column = columns_.insert(column, {knob, {}, std::vector<int16_t>(size(), -1)});
  }
  const size_t position = std::ranges::find(column->values, value) - column->values.begin();
  if (position == kMaxValues) return;
  if (position == column->values.size()) column->values.push_back(value);
  column->cells.back() = static_cast<int16_t>(position);
}

void ConfigTable::add(const Config& config, ErrorNo error_no, int64_t number) {
  if (!config.is_object()) return;
  outcomes_.push_back(error_no);
  numbers_.push_back(number);
  for (Column& column : columns_) column.cells.push_back(-1);
  for (const auto& [knob, value] : config.as_object()) {
    if (!value.is_array()) add_cell(knob, value);
    for (size_t part = 0; value.is_array() && part < std::min(value.as_array().size(), kMaxColumns); ++part) {
      add_cell(fmt::format("{}[{}]", knob, part), value.as_array()[part]);
    }
  }
}

// A rule is narrowed while that is surprising too. The trials that it covers are then left out, so that a
// knob that merely goes with the culprit gets no rule of its own.
std::vector<FailureRule> ConfigTable::rules(const std::string& name, int64_t end, size_t tasks) const {
  Search::Rows all(std::ranges::lower_bound(numbers_, end) - numbers_.begin());
  std::iota(all.begin(), all.end(), 0);
  std::set<ErrorNo> kinds;
  for (const size_t row : all) kinds.insert(outcomes_[row]);
  kinds.erase(ErrorNo::kNone);

  std::vector<FailureRule> rules;
  for (const ErrorNo error_no : kinds) {
    const Search search(*this, error_no, static_cast<double>(tasks * kinds.size()));
    Search::Rows left = all;
    for (int made = 0; made < kMaxRulesOfKind; ++made) {
      FailureRule rule{.task = name, .error_no = error_no, .failures = search.count(all).failures};
      Search::Rows inside = left;
      while (rule.conditions.size() < kMaxConditions) {
        std::optional<Search::Split> split = search.best_split(inside);
        if (!split) break;
        rule.conditions.push_back(std::move(split->condition));
        inside = std::move(split->inside);
      }
      if (rule.conditions.empty()) break;
      rule.matching = std::ssize(inside);
      rule.explained = search.count(inside).failures;
      rules.push_back(std::move(rule));
      std::erase_if(left, [&](size_t row) { return std::ranges::binary_search(inside, row); });
    }
  }
  return rules;
}

std::string to_text(const FailureRule& rule) {
  std::vector<std::string> conditions;
  for (const auto& [knob, relation, value] : rule.conditions)
    conditions.push_back(fmt::format("{} {} {}", knob, relation, value.dump()));
  const auto share = [](int64_t part, int64_t whole) {
    return part == whole ? fmt::format("all {}", whole) : fmt::format("{} of {}", part, whole);
  };
  return fmt::format("{}: {} failures with code {} ({}) have {}; {} such configs fail so", rule.task,
                     share(rule.explained, rule.failures), static_cast<int>(rule.error_no),
                     name_of(rule.error_no), joined(conditions, " and "),
                     share(rule.explained, rule.matching));
}

Json to_json(const FailureRule& rule) {
  Json conditions = Json::array();
  for (const auto& [knob, relation, value] : rule.conditions) {
    conditions.push_back(Json::object({{"knob", knob}, {"relation", relation}, {"value", value}}));
  }
  return Json::object({{"name", rule.task},
                       {"error_no", static_cast<int>(rule.error_no)},
                       {"conditions", conditions},
                       {"matching", rule.matching},
                       {"explained", rule.explained},
                       {"failures", rule.failures},
                       {"message", to_text(rule)}});
}

}  // namespace autotune
