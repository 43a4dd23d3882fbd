// Reads a formula of sizes, such as "12*batch*((tokens + 1)//2)", and tells formulas apart by their values.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/dim.h"

namespace autotune {

bool is_size_name(std::string_view name);

// It takes all that `formula_text` writes. Throws InputError, with a caret under the mistake.
Dim read_size_formula(std::string_view text, const std::map<std::string, Dim>& sizes);

// Hashes its values at sizes that depend on nothing but their names and ranges, so how it is spelled or
// simplified does not matter. Only where those could miss a difference does its text count too. Keys hold it:
// it must never change.
uint64_t fingerprint_of(const Dim& formula);

}  // namespace autotune
