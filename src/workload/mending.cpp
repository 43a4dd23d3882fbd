#include "workload/mending.h"

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

Json mended_word(std::string_view word) {
  const std::string lower = lower_case(word);
  if (lower == "true" || lower == "false") return lower == "true";
  if (word.find_first_not_of("0123456789+-.eE") != std::string_view::npos) return word;
  try {
    return Json::parse(word);
  } catch (const InputError&) {
    return word;
  }
}

Json mended_value(const Json& value, bool keys_are_names) {
  if (value.is_string()) return mended_word(trimmed(value.as_string()));
  if (value.is_object() && !keys_are_names) return mended_workload(value);
  if (value.is_object()) {
    Json::Object members = value.as_object();
    for (auto& member : members) member.second = mended_value(member.second, true);
    return members;
  }
  if (!value.is_array()) return value;
  Json::Array elements;
  for (const Json& element : value.as_array()) elements.push_back(mended_value(element, keys_are_names));
  return elements;
}

}  // namespace

std::string mended_text(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const bool has_object = text.find('{') != std::string_view::npos;
  const bool ends_in_newline = text.ends_with('\n');
  std::string mended;
  for (bool in_title = has_object; !text.empty();) {
    const std::string_view line = take_line(text);
    const bool is_comment = is_comment_line(line);
    in_title = in_title && (is_comment || line.find_first_of("{[\"") == std::string_view::npos);
    if (!is_comment && !in_title) mended += with_straight_quotes(line);
    if (!text.empty() || ends_in_newline) mended += '\n';
  }
  return mended;
}

Json mended_workload(const Json& workload_or_task) {
  if (!workload_or_task.is_object()) return workload_or_task;
  Json::Object members = workload_or_task.as_object();
  for (auto& [key, value] : members) {
    key = lower_case(trimmed(key));
    const bool is_the_users = is_among(
        key, {"name",    "description",  "expression", "constants",   "source",    "entry",     "files",
              "options", "knobs",        "default",    "constraints", "arguments", "reference", "grid",
              "block",   "shared_bytes", "table",      "launches",    "check",     "folder"});
    if (!is_the_users)
      value = mended_value(value,
                           is_among(key, {"shapes", "extents", "sizes", "dims", "dtypes", "value_ranges"}));
  }
  return members;
}

}  // namespace autotune
