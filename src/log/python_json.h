// Python's JSON, in which other tuners write their logs.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// Python writes NaN and Infinity, and JSON has no word for them.
std::string with_null_for_non_finite(std::string_view text);

}  // namespace autotune
