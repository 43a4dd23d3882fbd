#include "onnx/shapes.h"

#include <numeric>

namespace autotune::graph {

Dim count_of(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  constexpr size_t kMostAxes = 64;
  if (shape.size() > kMostAxes) throw InputError(fmt::format("a shape has {} dimensions", shape.size()));
  int64_t most = 1;
  for (const Dim& extent : shape) {
    if (extent.most() < 0)
      throw InputError(fmt::format("the shape {} has a negative dimension", list_text(shape)));
    if (__builtin_mul_overflow(most, std::max<int64_t>(extent.most(), 1), &most) || most > kMostElements) {
      throw InputError(fmt::format("the shape {} overflows: it has too many elements", list_text(shape)),
                       are_fixed(shape) ? "" : "lower the upper ends of the ranges");
    }
  }
  return product_of(shape);
}

std::string list_text(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }
std::string list_text(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

Ints position_of(int64_t offset, const Shape& shape) {
  Ints position(shape.size());
  for (size_t i = shape.size(); i-- > 0; offset /= shape[i].fixed()) position[i] = offset % shape[i].fixed();
  return position;
}

int64_t offset_of(const Ints& position, const Shape& shape) {
  int64_t offset = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    offset = offset * shape[i].fixed() + (shape[i] == 1 ? 0 : position[position.size() - shape.size() + i]);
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
