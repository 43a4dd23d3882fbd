#include "search/knob_features.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace autotune {
namespace {

// Low weights make the process nearly additive, so it carries what it learns far across the space.
constexpr double kWeightOfAllKnobs = 0.5;
constexpr double kMagnitude = 1.5;
constexpr double kIdentity = 0.3;
constexpr double kPowerOfTwo = 0.75;
constexpr double kProduct = 0.1;
constexpr size_t kMostMultiplied = 12;

// A knob's numbers: one column for a plain knob, one for each place of a split or a permutation.
std::vector<std::vector<double>> numbers_of(const std::vector<Json>& values) {
  std::vector<std::vector<double>> columns(values.front().is_array() ? values.front().as_array().size() : 1);
  for (const Json& value : values) {
    const Json::Array parts = value.is_array() ? value.as_array() : Json::Array{value};
    if (parts.size() != columns.size() || !std::ranges::all_of(parts, &Json::is_number)) return {};
    for (size_t i = 0; i < parts.size(); ++i) columns[i].push_back(parts[i].as_number());
  }
  return columns;
}

std::vector<float> mapped(const std::vector<double>& numbers, auto function) {
  std::vector<float> result;
  for (const double number : numbers) result.push_back(static_cast<float>(function(number)));
  return result;
}

}  // namespace

KnobFeatures::KnobFeatures(const std::vector<Knob>& knobs) {
  const auto varying = std::ranges::count_if(knobs, [](const Knob& knob) { return knob.values.size() > 1; });
  weight_of_knob_ = kWeightOfAllKnobs / static_cast<double>(std::max<int64_t>(varying, 1));
  std::vector<Column> log_sizes;
  for (size_t k = 0; k < knobs.size(); ++k) add_knob(k, knobs[k].values, log_sizes);
  for (size_t i = 0; i < std::min(log_sizes.size(), kMostMultiplied); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (log_sizes[i].knob != log_sizes[j].knob) add({log_sizes[i], log_sizes[j]}, kProduct);
    }
  }
}

void KnobFeatures::add_knob(size_t knob, const std::vector<Json>& values, std::vector<Column>& log_sizes) {
  std::vector<float> positions(values.size());
  std::iota(positions.begin(), positions.end(), 0.0F);
  const std::vector<std::vector<double>> columns = numbers_of(values);
  const bool has_magnitude = values.size() > 2 && !columns.empty();
  add({{knob, positions}}, has_magnitude ? kIdentity : 1, /*is_position=*/true);
  if (!has_magnitude) return;

  const double share = 1 / std::sqrt(static_cast<double>(columns.size()));
  for (const std::vector<double>& numbers : columns) {
    if (std::ranges::min(numbers) <= 0) {
      std::vector<double> sorted = numbers;
      std::ranges::sort(sorted);
      const auto rank = [&](double n) { return std::ranges::lower_bound(sorted, n) - sorted.begin(); };
      add({{knob, mapped(numbers, rank)}}, kMagnitude * share);
      continue;
    }
    log_sizes.push_back({knob, mapped(numbers, [](double n) { return std::log2(n); })});
    add({log_sizes.back()}, kMagnitude * share);
    add({{knob, mapped(numbers, [](double n) { return std::log2(n) == std::round(std::log2(n)); })}},
        kPowerOfTwo * share);
  }
}

void KnobFeatures::add(std::vector<Column> columns, double weight, bool is_position) {
  float spread = 0;
  for (const Column& column : columns)
    spread += std::ranges::max(column.values) - std::ranges::min(column.values);
  if (spread == 0) return;
  for (Column& column : columns) {
    const float least = std::ranges::min(column.values);
    for (float& value : column.values) value = is_position ? value : (value - least) / spread;
  }
  features_.push_back(std::move(columns));
  weights_.push_back(weight * weight_of_knob_);
}

std::vector<float> KnobFeatures::of(const Point& point) const {
  std::vector<float> values;
  values.reserve(features_.size());
  for (const std::vector<Column>& columns : features_) {
    float sum = 0;
    for (const Column& column : columns) sum += column.values[point[column.knob]];
    values.push_back(sum);
  }
  return values;
}

}  // namespace autotune
