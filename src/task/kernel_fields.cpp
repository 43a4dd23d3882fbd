#include "task/kernel_fields.h"

namespace autotune {

const std::vector<std::string>& language_names() {
  static const std::vector<std::string> names = {"c", "cuda", "opencl", "c++", "fortran"};
  return names;
}

Json::Array listed(const Json* given) {
  return given == nullptr ? Json::Array() : given->is_array() ? given->as_array() : Json::Array{*given};
}

Formula formula_in(const Json& given, const std::vector<std::string>& variables, const Json& size) {
  return {given.is_number() || given.is_bool() ? given.dump_by_value() : given.as_string(), variables, size};
}

Formula knob_formula(const Json& given, const UserKernel& kernel) {
  return formula_in(given, kernel.space->variables().names(), kernel.size);
}

Json value_at_size(const Json& given, const Json& size) {
  return given.is_string() ? Formula(given.as_string(), {}, size).evaluate() : given;
}

double plain_number(Fields& fields, std::string_view key, double fallback) {
  const Json* given = fields.find(key);
  const double value = given != nullptr ? within(key, [&] { return given->as_number(); }) : fallback;
  fields.record_plain(key, value, value == fallback);
  return value;
}

}  // namespace autotune
