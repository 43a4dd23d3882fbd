// Shapes, axes and the arithmetic on them. Whatever is wrong with one is an InputError.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune::graph {

using Ints = std::vector<int64_t>;
using Shape = Dims;

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> complaint, Args&&... args) {
  if (!holds) throw InputError(fmt::format(complaint, std::forward<Args>(args)...));
}

// No extent may be negative at all sizes, nor the count beyond 2^56 at any.
Dim count_of(const Shape& shape);
// Throws NeedsFixedSize.
inline int64_t element_count(const Shape& shape) { return count_of(shape).fixed(); }

// "[1, 3, 224, 224]"
std::string list_text(const Ints& values);
std::string list_text(const Dims& dims);

// Row-major, of a fixed shape. An offset broadcasts: the shape may have fewer axes than the position, and
// extents of 1.
Ints position_of(int64_t offset, const Shape& shape);
int64_t offset_of(const Ints& position, const Shape& shape);

int64_t positive_axis(int64_t axis, int64_t rank);
Ints positive_axes(Ints axes, int64_t rank);  // in the order given; none may repeat
Ints all_axes(int64_t rank);

// The items from `begin` up to `end`.
template <typename T>
std::vector<T> part_of(const std::vector<T>& items, int64_t begin, int64_t end = INT64_MAX) {
  end = std::clamp<int64_t>(end, 0, std::ssize(items));
  return {items.begin() + std::clamp<int64_t>(begin, 0, end), items.begin() + end};
}

template <typename T>
std::vector<T> operator+(std::vector<T> front, const std::vector<T>& back) {
  for (const T& item : back) front.push_back(item);
  return front;
}

}  // namespace autotune::graph
