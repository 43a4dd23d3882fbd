#include "task/knobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "support/text.h"
#include "task/kernel_fields.h"

namespace autotune {
namespace {

constexpr size_t kMaxKnobs = 256;
constexpr size_t kMaxConstraints = 256;
constexpr size_t kMaxValues = 100'000;
constexpr int64_t kMaxValuesInAll = 4'000'000;  // each process of a run holds them
constexpr int64_t kMaxParts = 16;
constexpr size_t kMaxPermuted = 8;
constexpr const char* kKnobHint =
    R"hint(a knob is [8, 16, 32], "range(1, 9)", {"from": 1, "to": 8}, {"split": 512, "parts": 4} or {"permutation": 3})hint";

bool precedes(const Json& a, const Json& b) {
  if (a.is_number() != b.is_number()) return a.is_number();
  if (a.is_number()) return a.as_number() < b.as_number();
  if (a.is_array() && b.is_array())
    return std::ranges::lexicographical_compare(a.as_array(), b.as_array(), precedes);
  return a.dump() < b.dump();
}

void refuse_too_many(size_t count) {
  if (count > kMaxValues)
    throw InputError(fmt::format("it has more than {} values", kMaxValues), "make it several knobs");
}

// Every ordered way to write the extent as a product. The first is [extent, 1, ...].
void add_splits(int64_t extent, int64_t parts, const std::vector<int64_t>& divisors,
                std::vector<int64_t>& factors, std::vector<Json>& splits) {
  for (const int64_t factor : divisors) {
    if (extent % factor != 0 || (parts == 1 && factor != extent)) continue;
    factors.push_back(factor);
    if (parts == 1) {
      splits.emplace_back(factors);
      refuse_too_many(splits.size());
    } else {
      add_splits(extent / factor, parts - 1, divisors, factors, splits);
    }
    factors.pop_back();
  }
}

std::vector<Json> splits_of(Fields& fields) {
  fields.allow_only({"split", "parts"});
  const int64_t extent = fields.integer("split", 1);
  const int64_t parts = fields.integer("parts", 1);
  if (parts > kMaxParts) refuse_field("parts", fmt::format("the most is {}", kMaxParts));
  std::set<int64_t> divisors;
  for (int64_t d = 1; d * d <= extent; ++d) {
    if (extent % d == 0) divisors.insert({d, extent / d});
  }
  std::vector<Json> splits;
  std::vector<int64_t> factors;
  add_splits(extent, parts, {divisors.rbegin(), divisors.rend()}, factors, splits);
  return splits;
}

std::vector<Json> permutations_of(Fields& fields) {
  fields.allow_only({"permutation"});
  const Json& given = fields.require("permutation");
  const size_t count = given.is_array() ? given.as_array().size() : fields.integer("permutation", 1);
  if (count == 0 || count > kMaxPermuted)
    refuse_field("permutation", fmt::format("it takes 1 to {} items", kMaxPermuted));
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<Json> permutations;
  do {
    Json& permutation = permutations.emplace_back(Json::array());
    for (const size_t i : order) permutation.push_back(given.is_array() ? given.as_array()[i] : Json(i));
  } while (std::ranges::next_permutation(order).found);
  return permutations;
}

std::vector<Json> range_of(Fields& fields) {
  fields.allow_only({"from", "to", "step"});
  const int64_t from = fields.integer("from", -kMaxFieldValue);
  const int64_t to = fields.integer("to", from);
  const int64_t step = fields.integer("step", 1, 1);
  refuse_too_many((to - from) / step + 1);
  std::vector<Json> values;
  for (int64_t value = from; value <= to; value += step) values.emplace_back(value);
  return values;
}

// In the order given.
std::vector<Json> values_of(const Json& given, const Json& size) {
  if (given.is_string()) {
    const Json made = value_at_size(given, size);
    return made.is_array() ? made.as_array() : Json::Array{made};
  }
  if (!given.is_object()) return given.is_array() ? given.as_array() : Json::Array{given};
  Json::Object members = given.as_object();
  for (auto& member : members)
    member.second = within(printable(member.first), [&] { return value_at_size(member.second, size); });
  const Json numbers = members;
  Fields fields(numbers);
  if (given.find("split") != nullptr || given.find("parts") != nullptr) return splits_of(fields);
  if (given.find("permutation") != nullptr) return permutations_of(fields);
  if (given.find("from") == nullptr && given.find("to") == nullptr)
    throw InputError("this is no kind of knob", kKnobHint);
  return range_of(fields);
}

void check_values(const std::vector<Json>& values) {
  if (values.empty()) throw InputError("it has no values", kKnobHint);
  refuse_too_many(values.size());
  const auto is_plain = [](const Json& v) {
    return v.is_number() || v.is_bool() || (v.is_string() && !has_control_character(v.as_string()));
  };
  const auto parts_in = [](const Json& v) { return v.is_array() ? std::ssize(v.as_array()) : -1; };
  for (const Json& value : values) {
    if (parts_in(value) != parts_in(values.front()) ||
        !(value.is_array() ? std::ranges::all_of(value.as_array(), is_plain) : is_plain(value))) {
      throw InputError(
          fmt::format("{} cannot be one of its values", printable(value.dump().substr(0, 60))),
          "values are numbers or strings of one line, or else lists of those, all of one length");
    }
  }
}

std::vector<Formula> read_constraints(Fields& fields, const std::vector<std::string>& variables,
                                      const Json& size) {
  const Json::Array texts = listed(fields.find("constraints"));
  if (variables.empty() && !texts.empty()) refuse_field("constraints", "there are no knobs to constrain");
  if (texts.size() > kMaxConstraints)
    refuse_field("constraints", fmt::format("the most is {}", kMaxConstraints));
  std::vector<Formula> constraints;
  std::vector<std::string> canonical;
  for (const Json& text : texts) {
    constraints.push_back(within("constraints", [&] { return Formula(text.as_string(), variables, size); }));
    canonical.push_back(constraints.back().text());
  }
  fields.record_plain("constraints", canonical, canonical.empty());
  return constraints;
}

// One default serves all the sizes, so it need not suit what depends on them.
bool names_size(const std::string& text, const Json& size) {
  return std::ranges::any_of(words_in(text),
                             [&](std::string_view word) { return size.find(word) != nullptr; });
}

// Knobs that the default leaves out keep their first values.
void read_default(const Json& given, const std::vector<Knob>& knobs, const Json& declared, const Json& size,
                  Point& point) {
  std::vector<std::string> names;
  for (const Knob& knob : knobs) names.push_back(knob.name);
  Fields(given).allow_only(names);
  for (size_t k = 0; k < knobs.size(); ++k) {
    const Json* value = given.find(knobs[k].name);
    if (value == nullptr) continue;
    const auto found = std::ranges::find(knobs[k].values, *value);
    if (found == knobs[k].values.end() && names_size(declared.at(knobs[k].name).dump(), size)) continue;
    if (found == knobs[k].values.end())
      refuse_field(knobs[k].name, printable(value->dump().substr(0, 60)) + " is none of this knob's values");
    point[k] = static_cast<int32_t>(found - knobs[k].values.begin());
  }
}

std::string macro_text(const Json& value) {
  if (value.is_bool()) return value.as_bool() ? "1" : "0";
  if (value.is_string()) return value.as_string();
  const std::string digits = value.dump();
  return value.is_int() || digits.find_first_of(".e") != std::string::npos ? digits : digits + ".0";
}

}  // namespace

void count_values(const std::vector<Json>& values, int64_t& total) {
  total += std::ssize(values) * (values.front().is_array() ? std::ssize(values.front().as_array()) + 1 : 1);
  if (total <= kMaxValuesInAll) return;
  throw InputError(fmt::format("the workload's knobs have more than {} values in all", kMaxValuesInAll),
                   "give them fewer, as with a \"step\", or split the workload");
}

std::vector<Json> sorted_values(std::vector<Json> values) {
  if (!std::ranges::is_sorted(values, precedes)) std::ranges::sort(values, precedes);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

int32_t position_among(const std::vector<Json>& sorted, const Json& value) {
  return static_cast<int32_t>(std::ranges::lower_bound(sorted, value, precedes) - sorted.begin());
}

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_word_character);
}

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::ranges::find_if_not(text, is_word_character) - text.begin();
    if (length > 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return words;
}

std::shared_ptr<const ConstrainedSpace> read_knob_space(Fields& fields, const Json& size) {
  const Json none = Json::object();
  const Json& declared = fields.find("knobs") != nullptr ? fields.require("knobs") : none;
  std::vector<Knob> knobs;
  Point wanted;
  int64_t total_values = 0;
  within("knobs", [&] {
    const Fields distinct(declared);
    if (declared.as_object().size() > kMaxKnobs) throw InputError(fmt::format("the most is {}", kMaxKnobs));
    for (const auto& member : declared.as_object()) {
      within(printable(member.first), [&] {
        if (!is_identifier(member.first)) throw InputError("a knob's name must be fit for a macro");
        const std::vector<Json> values = values_of(member.second, size);
        check_values(values);
        count_values(values, total_values);
        knobs.push_back({member.first, sorted_values(values)});
        wanted.push_back(position_among(knobs.back().values, values.front()));
      });
    }
  });
  fields.record_plain("knobs", declared, false);

  const std::vector<std::string> variables = KnobVariables(knobs).names();
  for (const Knob& knob : knobs) {
    if (std::ranges::count(variables, knob.name) > 1)
      refuse_field("knobs", knob.name + " is also the name of another knob's part", "rename it");
  }
  for (const std::string& name : variables) {
    if (size.find(name) != nullptr)
      refuse_field("knobs", name + " is also the name of a size", "rename one of them");
  }
  std::vector<Formula> constraints = read_constraints(fields, variables, size);
  const Json* given = fields.find("default");
  if (given != nullptr) within("default", [&] { read_default(*given, knobs, declared, size, wanted); });
  auto space = within("constraints", [&] {
    return std::make_shared<const ConstrainedSpace>(std::move(knobs), std::move(constraints), wanted);
  });
  if (const Formula* broken = given != nullptr ? space->broken_by(wanted) : nullptr;
      broken != nullptr && !names_size(broken->text(), size)) {
    refuse_field("default", fmt::format("it breaks the constraint \"{}\"", broken->text()));
  }
  fields.record_plain("default", space->config_of(space->default_point()), false);
  return space;
}

std::vector<std::pair<std::string, std::string>> macros_of(const Config& config) {
  std::vector<std::pair<std::string, std::string>> macros;
  for (const auto& [name, value] : config.as_object()) {
    if (!value.is_array()) macros.emplace_back(name, macro_text(value));
    for (size_t part = 0; value.is_array() && part < value.as_array().size(); ++part) {
      macros.emplace_back(fmt::format("{}_{}", name, part), macro_text(value.as_array()[part]));
    }
  }
  return macros;
}

}  // namespace autotune
