// The names that one statement declares, as far as its tokens tell: those in whose place no number could
// stand.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace autotune {

// These give positions among the tokens. In C and its kin, a brace also ends a statement.
std::vector<size_t> declared_in_c(std::span<const std::string_view> statement);
std::vector<size_t> declared_in_fortran(std::span<const std::string_view> statement);

}  // namespace autotune
