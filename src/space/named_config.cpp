#include "space/named_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr const char* kConfigHint = R"(write it like rows=4,unroll=2 or like '{"rows": 4}')";

Json value_in(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const InputError&) {
    return text;
  }
}

}  // namespace

Config parse_config(const std::string& text) {
  if (text.find('=') == std::string::npos || trimmed(text).starts_with('{')) {
    try {
      return Json::parse(text).as_object();
    } catch (const InputError& error) {
      throw InputError(std::string("--config: ") + error.what(), kConfigHint);
    }
  }
  // A value may have commas of its own, as a split's list does.
  static const std::regex name(R"((?:^ ?|, ?| )(\w{1,200}) ?=)");
  Config config = Json::object();
  for (std::sregex_iterator knob(text.begin(), text.end(), name), end; knob != end; ++knob) {
    if (config.as_object().empty() && knob->position() != 0) break;
    const auto next = std::next(knob);
    const std::string value = next != end ? next->prefix() : knob->suffix();
    config.set(knob->str(1), value_in(trimmed(value)));
  }
  if (config.as_object().empty())
    throw InputError("--config: it does not start with a knob's name", kConfigHint);
  return config;
}

Point requested_member(const Space& space, const Config& config, const std::string& task) {
  std::vector<std::string> names;
  for (const Knob& knob : space.knobs()) names.push_back(knob.name);
  Point point = space.default_point();
  for (const auto& [name, value] : config.as_object()) {
    const size_t k = std::ranges::find(names, name) - names.begin();
    if (k == names.size()) {
      throw InputError(printable(fmt::format("--config: {} has no knob \"{}\"", task, name)),
                       "its knobs are " + joined(names, ", "));
    }
    const std::vector<Json>& values = space.knobs()[k].values;
    point[k] = static_cast<int32_t>(std::ranges::find(values, value) - values.begin());
    if (point[k] == std::ssize(values)) {
      throw InputError(
          printable(fmt::format("--config: in {}, \"{}\" cannot be {}", task, name, value.dump())),
          "its values are " + Json(values).dump());
    }
  }
  const std::optional<Point> member = space.normalize(point);
  if (!member) throw InputError(printable(fmt::format("--config: {} does not allow this combination", task)));
  // Sizes are cut to what fits, but another algorithm is not what was asked for.
  if (const Json* algorithm = config.find("algorithm");
      algorithm != nullptr && *algorithm != space.config_of(*member).at("algorithm")) {
    throw InputError(printable(fmt::format("--config: --exact leaves out {} in {}", algorithm->dump(), task)),
                     "drop --exact, or name another algorithm");
  }
  return *member;
}

std::string config_text(const Config& config) {
  std::vector<std::string> knobs;
  for (const auto& [name, value] : config.as_object()) knobs.push_back(name + "=" + value.text());
  return joined(knobs, " ");
}

}  // namespace autotune
