#include "onnx/shapes.h"

#include <numeric>

namespace autotune::graph {

Dim operator+(Dim a, Dim b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a.extent_, b.extent_, &sum), "a size overflows: {} + {}", a, b);
  return sum;
}

Dim operator-(Dim a, Dim b) {
  int64_t difference = 0;
  require(!__builtin_sub_overflow(a.extent_, b.extent_, &difference), "a size overflows: {} - {}", a, b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a.extent_, b.extent_, &product), "a size overflows: {} x {}", a, b);
  return product;
}

Shape fixed(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::fixed);
  return shape;
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  constexpr size_t kMostAxes = 64;
  if (shape.size() > kMostAxes) throw InputError(fmt::format("a shape has {} dimensions", shape.size()));
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError(fmt::format("the shape {} has a negative dimension", list_text(shape)));
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMostElements) {
      throw InputError(fmt::format("the shape {} overflows: it has too many elements", list_text(shape)));
    }
  }
  return empty ? 0 : count;
}

std::string list_text(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& extent = shape[a.size() - b.size() + i];
    if (extent != b[i] && extent != 1 && b[i] != 1) {
      throw InputError(fmt::format("the shapes {} and {} do not broadcast", dims_text(a), dims_text(b)));
    }
    if (extent == 1) extent = b[i];
  }
  return shape;
}

Ints position_of(int64_t offset, const Shape& shape) {
  Ints position(shape.size());
  for (size_t i = shape.size(); i-- > 0; offset /= shape[i]) position[i] = offset % shape[i];
  return position;
}

int64_t offset_of(const Ints& position, const Shape& shape) {
  int64_t offset = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    offset = offset * shape[i] + (shape[i] == 1 ? 0 : position[position.size() - shape.size() + i]);
  }
  return offset;
}

int64_t positive_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} among {} dimensions", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints positive_axes(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = positive_axis(axis, rank);
    require(!seen[axis], "axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace autotune::graph
