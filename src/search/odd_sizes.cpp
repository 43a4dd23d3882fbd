#include "search/odd_sizes.h"

#include <algorithm>
#include <cmath>

namespace autotune {

OddSizes::OddSizes(const std::vector<Knob>& knobs, double largest_count) {
  const auto is_large_power = [&](const Json& value) {
    int exponent = 0;
    return value.is_number() && value.as_number() >= largest_count &&
           std::frexp(value.as_number(), &exponent) == 0.5;
  };
  for (const Knob& knob : knobs) {
    std::vector<int32_t>& round = round_.emplace_back();
    if (std::ranges::none_of(knob.values, is_large_power)) continue;
    for (int32_t position = 0; position < std::ssize(knob.values); ++position) {
      const Json& value = knob.values[position];
      if (!value.is_number() || value.as_number() <= largest_count || is_large_power(value))
        round.push_back(position);
    }
  }
}

bool OddSizes::is_odd(size_t knob, int32_t position) const {
  return !round_[knob].empty() && !std::ranges::binary_search(round_[knob], position);
}

int OddSizes::count_in(const Point& point) const {
  int count = 0;
  for (size_t k = 0; k < point.size(); ++k) count += is_odd(k, point[k]) ? 1 : 0;
  return count;
}

Point OddSizes::rounded(Point point, Random& random) const {
  for (size_t k = 0; k < point.size(); ++k) {
    if (is_odd(k, point[k]) && random.chance(0.5)) point[k] = round_[k][random.below(round_[k].size())];
  }
  return point;
}

}  // namespace autotune
