// What the readers of a "kernel" task's parts have in common.
#pragma once

#include <string>
#include <vector>

#include "task/fields.h"
#include "task/user_kernel.h"

namespace autotune {

// As workloads spell them, in the order of Language.
const std::vector<std::string>& language_names();

// One value stands for a list of one, and an absent field for an empty list.
Json::Array listed(const Json* given);

// From a text or a number.
Formula formula_in(const Json& given, const std::vector<std::string>& variables, const Json& size);
// Of the kernel's knobs and size.
Formula knob_formula(const Json& given, const UserKernel& kernel);
// Of a number, or of a formula that names no knob.
Json value_at_size(const Json& given, const Json& size);

// Unlike Fields::number, it keeps all the digits.
double plain_number(Fields& fields, std::string_view key, double fallback);

}  // namespace autotune
