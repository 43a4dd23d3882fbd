#include "task/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxQuotedBytes = 60;

std::string shortened(std::string_view text) {
  return printable(text.substr(0, kMaxQuotedBytes)) + (text.size() > kMaxQuotedBytes ? "..." : "");
}

// The shortest decimal that names the same float32.
double rounded_to_float(double number) {
  const std::string digits = fmt::format("{}", static_cast<float>(number) + 0.0F);  // the sum turns -0 into 0
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

double magnitude(const Json& value) {
  if (value.is_int()) return std::max(value.as_number(), 1.0);
  double product = 1;
  if (value.is_array()) {
    for (const Json& element : value.as_array()) product *= magnitude(element);
  } else if (value.is_object()) {
    for (const auto& member : value.as_object()) product *= magnitude(member.second);
  }
  return product;
}

}  // namespace

void refuse_field(std::string_view field, std::string_view cause, std::string hint) {
  throw InputError(fmt::format("{}: {}", field, cause), std::move(hint));
}

int64_t whole_number(std::string_view key, const Json& value, int64_t least) {
  if (!value.is_number() || value.as_number() != std::floor(value.as_number())) {
    refuse_field(key, "expected a whole number, found " + shortened(value.dump()),
                 value.find("from") != nullptr ? "this field cannot vary" : "");
  }
  if (value.as_number() < static_cast<double>(least)) {
    refuse_field(key, fmt::format("must be at least {}, but is {}", least, value.dump()));
  }
  if (value.as_number() > kMaxFieldValue) {
    refuse_field(key, fmt::format("{} is too large; the most is {}", value.dump(), kMaxFieldValue));
  }
  return static_cast<int64_t>(value.as_number());
}

Fields::Fields(const Json& object, std::filesystem::path folder)
    : object_(object), folder_(std::move(folder)) {
  std::set<std::string_view> seen;
  for (const auto& [key, value] : object.as_object()) {
    if (!seen.insert(key).second)
      refuse_field(shortened(key), "this key is given twice", "remove one of them");
  }
}

std::filesystem::path Fields::path(const std::string& given) const {
  if (given.empty()) throw InputError("the path is empty");
  return std::filesystem::absolute(folder_ / given);
}

void Fields::allow_only(const std::vector<std::string>& keys) const {
  for (const auto& [key, value] : object_.as_object()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      refuse_field(shortened(key), "unknown key", spelling_hint(key, keys, "keys"));
    }
  }
}

const Json& Fields::require(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) refuse_field(key, "this key is missing", "add it; it has no default");
  return *value;
}

int64_t Fields::integer(std::string_view key, int64_t least, std::optional<int64_t> fallback) {
  const int64_t value = fallback && find(key) == nullptr ? *fallback : whole_number(key, require(key), least);
  record_plain(key, value, value == fallback);
  return value;
}

Json::Array Fields::list(std::string_view key, size_t count, std::string_view meaning,
                         std::optional<int64_t> fallback) const {
  const Json given = fallback && find(key) == nullptr ? Json(*fallback) : require(key);
  Json::Array elements = given.is_array() ? given.as_array() : Json::Array(count, given);
  if (elements.size() != count) {
    refuse_field(key, fmt::format("expected a list of {}, found a list of {}", count, elements.size()),
                 fmt::format("give {}, or one number for all", meaning));
  }
  return elements;
}

std::vector<int64_t> Fields::integers(std::string_view key, size_t count, std::string_view meaning,
                                      int64_t least, std::optional<int64_t> fallback) {
  std::vector<int64_t> values;
  for (const Json& element : list(key, count, meaning, fallback))
    values.push_back(whole_number(key, element, least));
  record_plain(key, values, std::ranges::all_of(values, [&](int64_t value) { return value == fallback; }));
  return values;
}

double Fields::number(std::string_view key, double fallback) {
  const Json* given = find(key);
  const double value = rounded_to_float(given ? within(key, [&] { return given->as_number(); }) : fallback);
  if (!std::isfinite(value)) refuse_field(key, "the number is beyond the range of float32");
  record_plain(key, value, value == rounded_to_float(fallback));
  return value;
}

bool Fields::flag(std::string_view key, bool fallback) {
  const Json* given = find(key);
  const bool value = given ? within(key, [&] { return given->as_bool(); }) : fallback;
  record_plain(key, value, value == fallback);
  return value;
}

std::string Fields::text(std::string_view key, const std::string& fallback) {
  const Json* given = find(key);
  std::string value = given ? within(key, [&] { return given->as_string(); }) : fallback;
  record_plain(key, value, value == fallback);
  return value;
}

size_t Fields::choice(std::string_view key, const std::vector<std::string>& names,
                      std::optional<size_t> fallback) {
  const Json* given = find(key);
  if (given == nullptr && !fallback)
    refuse_field(key, "this key is missing", "the choices are " + joined(names, ", "));
  const std::string word = given ? within(key, [&] { return given->as_string(); }) : names[*fallback];
  const auto found = std::ranges::find(names, lower_case(word), lower_case);
  if (found == names.end()) {
    refuse_field(key, fmt::format("there is no \"{}\"", shortened(word)),
                 spelling_hint(word, names, "choices"));
  }
  const auto position = static_cast<size_t>(found - names.begin());
  record_plain(key, *found, position == fallback);
  return position;
}

void Fields::record(std::string_view key, Json value, Json essential) {
  definition_.set(key, std::move(value));
  std::erase_if(essentials_, [&](const auto& member) { return member.first == key; });
  if (!essential.is_null()) essentials_.emplace_back(key, std::move(essential));
}

void Fields::record_plain(std::string_view key, const Json& value, bool is_default) {
  record(key, value, is_default ? Json() : value);
}

void Fields::read_each(std::string_view key, std::string_view noun, const Json::Array& objects,
                       const std::function<void(Fields&)>& read) {
  Json definitions = Json::array();
  Json essentials = Json::array();
  for (size_t i = 0; i < objects.size(); ++i) {
    within(fmt::format("{} {}", noun, i + 1), [&] {
      Fields own(objects[i], folder_);
      read(own);
      definitions.push_back(own.definition());
      essentials.push_back(own.essentials());
    });
  }
  record(key, definitions, essentials);
}

Json Fields::essentials() const {
  Json::Object sorted = essentials_;
  std::ranges::sort(sorted, {}, &Json::Object::value_type::first);
  return sorted;
}

std::string largest_field(const Json& definition) {
  const auto size_of_member = [](const auto& member) { return magnitude(member.second); };
  return std::ranges::max_element(definition.as_object(), {}, size_of_member)->first;
}

}  // namespace autotune
