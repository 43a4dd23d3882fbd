// Small helpers for numbers.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

namespace autotune {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr double real(int64_t n) { return static_cast<double>(n); }

// Integer division that rounds as asked, whatever the numerator's sign. Divisors are positive.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Of a positive number.
constexpr int64_t power_of_two_from(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n)));
}
constexpr int64_t power_of_two_within(int64_t n) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(n)));
}

}  // namespace autotune
