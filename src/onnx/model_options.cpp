// Reads the texts of the flags that say what a model leaves open.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "onnx/import.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

std::optional<int64_t> parse_extent(std::string_view text) {
  const std::optional<int64_t> extent = parse_number<int64_t>(text);
  return extent >= 0 ? extent : std::nullopt;
}

std::optional<ExtentRange> parse_range(std::string_view text) {
  const size_t dots = text.find("..");
  const std::optional<int64_t> least = parse_extent(text.substr(0, dots));
  const std::optional<int64_t> most =
      dots == std::string_view::npos ? least : parse_extent(text.substr(dots + 2));
  return least && most ? std::optional(ExtentRange(*least, *most)) : std::nullopt;
}

template <typename T, std::optional<T> (*Parse)(std::string_view)>
std::optional<std::vector<T>> parse_list(std::string_view text) {
  std::vector<T> items;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("x,", start), text.size());
    const std::optional<T> item = Parse(text.substr(start, end - start));
    if (!item) return std::nullopt;
    items.push_back(*item);
    start = end + 1;
  }
  return items;
}

std::optional<double> parse_value(std::string_view text) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  const std::optional<double> value = parse_number<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

template <typename T>
std::map<std::string, T> parse_flags(std::string_view flag, std::span<const std::string> texts,
                                     std::optional<T> (*parse)(std::string_view), std::string_view form) {
  std::map<std::string, T> values;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');  // a name may hold one too
    const std::optional<T> value =
        equals == std::string::npos || equals == 0 ? std::nullopt : parse(text.substr(equals + 1));
    if (!value)
      throw InputError(fmt::format("{}: cannot read '{}'", flag, text),
                       fmt::format("write {} {}", flag, form));
    const auto [entry, is_new] = values.emplace(text.substr(0, equals), *value);
    if (!is_new && entry->second != *value) {
      throw InputError(fmt::format("{}: '{}' is given two values", flag, entry->first), "give it once");
    }
  }
  return values;
}

void check_range(std::string_view flag, const std::string& name, const ExtentRange& range) {
  if (range.least > range.most) {
    throw InputError(
        fmt::format("{}: the range {}..{} of '{}' is reversed", flag, range.least, range.most, name),
        fmt::format("write {}..{}", range.most, range.least));
  }
  if (!range.is_fixed() && range.most > INT32_MAX) {
    throw InputError(fmt::format("{}: the range of '{}' ends at {}, and the most is {}", flag, name,
                                 range.most, INT32_MAX),
                     "end it at the largest size that you need, since memory is laid out for that");
  }
}

}  // namespace

bool ModelOptions::has_ranges() const {
  const auto are_numbers = [](const auto& ranges) {
    return std::ranges::all_of(ranges, &ExtentRange::is_fixed);
  };
  return !are_numbers(dims | std::views::values) ||
         !std::ranges::all_of(shapes | std::views::values, are_numbers);
}

ModelOptions parse_model_options(std::span<const std::string> shapes, std::span<const std::string> dims,
                                 std::span<const std::string> values, std::span<const std::string> typical) {
  ModelOptions options{
      .shapes = parse_flags(
          "--shape", shapes, parse_list<ExtentRange, parse_range>,
          "INPUT=1x3x224x224, with whole numbers that are not negative, or ranges such as 32..960"),
      .dims = parse_flags("--dim", dims, parse_range,
                          "NAME=N, with a whole number that is not negative, or NAME=1..512"),
      .values = parse_flags("--value", values, parse_value, "INPUT=NUMBER"),
      .typical = parse_flags("--typical", typical, parse_list<int64_t, parse_extent>,
                             "NAME=16,128, with whole numbers within its range")};
  for (const auto& [name, range] : options.dims) check_range("--dim", name, range);
  for (const auto& [name, shape] : options.shapes) {
    for (const ExtentRange& range : shape) check_range("--shape", name, range);
  }
  return options;
}

}  // namespace autotune::graph
