#include "support/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

template <typename Clock>
Seconds now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

std::optional<Seconds> seconds_in(std::string_view unit) {
  if (unit.empty() || unit == "s" || unit == "sec") return 1;
  if (unit == "ms") return 1e-3;
  if (unit == "m" || unit == "min") return 60;
  if (unit == "h") return 3600;
  return std::nullopt;
}

}  // namespace

Seconds monotonic_now() { return now<std::chrono::steady_clock>(); }
Seconds unix_now() { return now<std::chrono::system_clock>(); }

Seconds parse_duration(std::string_view text) {
  Seconds total = 0;
  std::string_view rest = trimmed(text);
  do {
    double amount = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), amount);
    rest.remove_prefix(end - rest.data());
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789."));
    const std::optional<Seconds> scale = seconds_in(lower_case(trimmed(unit)));
    if (error != std::errc() || !scale || !std::isfinite(amount * *scale) || amount < 0) {
      throw InputError(fmt::format("\"{}\" is not a duration", printable(text)),
                       "write it like 500ms, 90s, 5m or 1h30m");
    }
    total += amount * *scale;
    rest.remove_prefix(unit.size());
  } while (!rest.empty());
  return total;
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (size == 0 || !std::isfinite(size)) return fmt::format("{}", value);
  if (size < 0.01 || size >= 1e9) return fmt::format("{:.2e}", value);
  const int whole_digits = static_cast<int>(std::floor(std::log10(size * 1.0005))) + 1;
  return fmt::format("{:.{}f}", value, std::max(3 - whole_digits, 0));
}

std::string format_seconds(Seconds seconds) {
  if (seconds >= 3600)
    return fmt::format("{:.0f} h {:.0f} min", std::floor(seconds / 3600),
                       std::floor(std::fmod(seconds, 3600) / 60));
  if (seconds >= 120)
    return fmt::format("{:.0f} min {:.0f} s", std::floor(seconds / 60), std::floor(std::fmod(seconds, 60)));
  if (seconds >= 0.9995 || seconds == 0) return format_number(seconds) + " s";
  if (seconds >= 0.9995e-3) return format_number(seconds * 1e3) + " ms";
  if (seconds >= 0.9995e-6) return format_number(seconds * 1e6) + " us";
  return format_number(seconds * 1e9) + " ns";
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return format_number(bytes) + " " + unit;
  }
  return format_number(bytes / 1024) + " PiB";
}

}  // namespace autotune
