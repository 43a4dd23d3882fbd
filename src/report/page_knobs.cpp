#include "report/page_knobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace autotune {
namespace {

constexpr size_t kMaxKnobs = 96;
constexpr size_t kMaxValuesShown = 48;
constexpr size_t kMaxBytes = 200;   // of a name or a value
constexpr double kLeastTrials = 3;  // of a value
constexpr double kLeastExplained = 0.02;

// The F that chance exceeds about once in a hundred times, or less often if the trials are many.
double telling_f(double between, double within) { return (1 + 6 / std::sqrt(between)) * (1 + 8 / within); }

}  // namespace

void KnobTimes::add(const Config& config, Seconds seconds, size_t& room) {
  const double log_time = std::log(seconds);
  if (!config.is_object() || !std::isfinite(log_time)) return;
  for (const auto& [knob, value] : config.as_object()) {
    if (!value.is_array()) add_value(knob, value, log_time, room);
    for (size_t part = 0; value.is_array() && part < std::min(value.as_array().size(), kMaxKnobs); ++part) {
      add_value(fmt::format("{}[{}]", knob, part), value.as_array()[part], log_time, room);
    }
  }
}

void KnobTimes::add_value(const std::string& knob, const Json& value, double log_time, size_t& room) {
  const std::string text = value.text();
  if (knob.size() > kMaxBytes || text.size() > kMaxBytes) return;
  auto groups = knobs_.find(knob);
  if (groups == knobs_.end()) {
    if (room == 0 || knobs_.size() == kMaxKnobs) return;
    groups = knobs_.try_emplace(knob).first;
  }
  auto found = groups->second.find(text);
  if (found == groups->second.end()) {
    if (room == 0 || groups->second.size() == kMaxValuesShown) return;
    --room;
    found = groups->second.try_emplace(text).first;
  }
  // Welford's update.
  ValueTimes& group = found->second;
  const double distance = log_time - group.mean;
  group.trials += 1;
  group.mean += distance / group.trials;
  group.squares += distance * (log_time - group.mean);
}

std::optional<KnobEffect> KnobTimes::effect_of(const std::string& knob, const TimesByValue& groups) {
  std::vector<std::pair<std::string, ValueTimes>> tried(groups.begin(), groups.end());
  std::erase_if(tried, [](const auto& entry) { return entry.second.trials < kLeastTrials; });
  if (tried.size() < 2) return std::nullopt;

  double trials = 0;
  double sum = 0;
  double within = 0;
  for (const auto& [value, group] : tried) {
    trials += group.trials;
    sum += group.trials * group.mean;
    within += group.squares;
  }
  double between = 0;
  for (const auto& [value, group] : tried) between += group.trials * std::pow(group.mean - sum / trials, 2);

  const auto values = static_cast<double>(tried.size());
  const double by_chance = (values - 1) * within / (trials - values);
  if (between <= by_chance * telling_f(values - 1, trials - values)) return std::nullopt;
  const auto [fastest, slowest] =
      std::ranges::minmax_element(tried, {}, [](const auto& entry) { return entry.second.mean; });
  const double explained = (between - by_chance) / (between + within);
  if (explained < kLeastExplained || fastest->second.mean == slowest->second.mean) return std::nullopt;
  return KnobEffect{knob, explained, fastest->first, slowest->first,
                    std::exp(slowest->second.mean - fastest->second.mean)};
}

std::vector<KnobEffect> KnobTimes::effects() const {
  std::vector<KnobEffect> effects;
  for (const auto& [knob, groups] : knobs_) {
    if (std::optional<KnobEffect> effect = effect_of(knob, groups)) effects.push_back(std::move(*effect));
  }
  std::ranges::stable_sort(effects, std::greater(), &KnobEffect::explained);
  return effects;
}

}  // namespace autotune
