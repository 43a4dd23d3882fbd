// Which of the knobs' values are large sizes that are no power of two.
//
// Warps, vectors, cache lines and most problems come in powers of two, so a block of 64 threads is a better
// bet than one of 80. Small counts, such as 3 items for a thread, have no such rule.
#pragma once

#include <vector>

#include "space/space.h"

namespace autotune {

class OddSizes {
 public:
  // A value is odd only if it is over `largest_count`, and its knob also has a power of two of at least that.
  OddSizes(const std::vector<Knob>& knobs, double largest_count);

  int count_in(const Point& point) const;
  // Each odd size gives way, by an even chance, to one of its knob's other values. It may not be a member.
  Point rounded(Point point, Random& random) const;

 private:
  bool is_odd(size_t knob, int32_t position) const;

  // For each knob, the positions of the values that are not odd, in order; none if no value is odd.
  std::vector<std::vector<int32_t>> round_;
};

}  // namespace autotune
