// Times, rates and sizes, to and from the way people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace autotune {

using Seconds = double;

Seconds monotonic_now();
Seconds unix_now();

// "90", "90s", "500ms", "5m", "1h30m". Throws InputError.
Seconds parse_duration(std::string_view text);

// Three significant digits at any size, so that a tiny value never reads 0.00.
std::string format_number(double value);
std::string format_seconds(Seconds seconds);
std::string format_bytes(double bytes);

}  // namespace autotune
