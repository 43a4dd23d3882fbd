// Walks through a box of a dense tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "plan/plan.h"

namespace autotune {

// Calls visit(position, length) for each run of neighbouring elements, in order.
template <typename Visit>
void for_each_row(const Box& box, const std::vector<int64_t>& shape, const Visit& visit) {
  size_t outer = shape.size();
  int64_t length = 1;
  for (bool is_whole = true; is_whole && outer > 0;) {
    length *= box.shape[--outer];
    is_whole = box.shape[outer] == shape[outer];
  }
  if (std::ranges::count(box.shape, 0) > 0) return;
  for (std::vector<int64_t> step(shape.size());;) {
    int64_t position = 0;
    for (size_t d = 0; d < shape.size(); ++d) position = position * shape[d] + box.origin[d] + step[d];
    visit(position, length);
    size_t d = outer;
    for (; d > 0 && ++step[d - 1] == box.shape[d - 1]; --d) step[d - 1] = 0;
    if (d == 0) return;
  }
}

}  // namespace autotune
