#include "workload/t1/members.h"

#include "support/syntax.h"
#include "support/text.h"
#include "task/fields.h"

namespace autotune::t1 {

const Json* member(const Json* object, std::string_view key) {
  if (object == nullptr || !object->is_object()) return nullptr;
  for (const auto& [name, value] : object->as_object()) {
    if (lower_case(name) == lower_case(key) && !value.is_null()) return &value;
  }
  return nullptr;
}

const Json& required(const Json& object, std::string_view key) {
  const Json* value = member(&object, key);
  if (value == nullptr) refuse_field(key, "this key is missing");
  return *value;
}

std::string text_of(const Json& value) { return value.is_number() ? value.dump_by_value() : value.text(); }

std::string word(const Json& object, std::string_view key, const std::string& fallback) {
  const Json* value = member(&object, key);
  return value != nullptr ? lower_case(text_of(*value)) : fallback;
}

std::string expression_of(const Json& value) {
  const std::string text = text_of(value);
  return has(text, "^") ? to_string(parse_expression(text, Caret::kXor)) : text;
}

}  // namespace autotune::t1
