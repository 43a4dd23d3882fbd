// Shapes, axes and the arithmetic on them. Whatever is wrong with one is an InputError.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune::graph {

using Ints = std::vector<int64_t>;
using Shape = Ints;

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> complaint, Args&&... args) {
  if (!holds) throw InputError(fmt::format(complaint, std::forward<Args>(args)...));
}

// An extent, as operators infer it. It is a number, but does not turn into one unasked, so that it can become
// a formula of open sizes: only the callers of `fixed` depend on its being known. Its arithmetic is checked.
class Dim {
 public:
  Dim(int64_t extent = 0) : extent_(extent) {}

  int64_t fixed() const { return extent_; }

  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  // By a positive divisor.
  Dim floor_div(Dim divisor) const { return autotune::floor_div(extent_, divisor.extent_); }
  Dim ceil_div(Dim divisor) const { return autotune::ceil_div(extent_, divisor.extent_); }
  bool is_multiple_of(Dim divisor) const { return divisor.extent_ > 0 && extent_ % divisor.extent_ == 0; }

  friend bool operator==(const Dim&, const Dim&) = default;
  friend auto operator<=>(const Dim& a, const Dim& b) { return a.extent_ <=> b.extent_; }

 private:
  int64_t extent_;
};
using Dims = std::vector<Dim>;

inline Dims dims_of(const Ints& extents) { return {extents.begin(), extents.end()}; }
Shape fixed(const Dims& dims);

// No extent may be negative, nor the count beyond 2^56.
int64_t element_count(const Shape& shape);
inline Dim count_of(const Dims& dims) { return element_count(fixed(dims)); }

// "[1, 3, 224, 224]"
std::string list_text(const Ints& values);
inline std::string dims_text(const Dims& dims) { return list_text(fixed(dims)); }

Dims broadcast(const Dims& a, const Dims& b);

// Row-major. An offset broadcasts: the shape may have fewer axes than the position, and extents of 1.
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

template <>
struct fmt::formatter<autotune::graph::Dim> : fmt::formatter<int64_t> {
  auto format(autotune::graph::Dim dim, fmt::format_context& context) const {
    return fmt::formatter<int64_t>::format(dim.fixed(), context);
  }
};
