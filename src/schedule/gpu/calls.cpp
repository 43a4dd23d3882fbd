#include "schedule/gpu/calls.h"

#include <algorithm>

#include "ir/sizes.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

int64_t count_points(const std::vector<Axis>& axes, const auto& value_of) {
  int64_t points = 1;
  for (const Axis& axis : axes) points *= std::max<int64_t>(value_of(axis.extent), 1);
  return points;
}

}  // namespace

int64_t most_points(const std::vector<Axis>& axes) {
  return count_points(axes, [](const Dim& extent) { return extent.most(); });
}

int64_t fewest_points(const std::vector<Axis>& axes) {
  return count_points(axes, [](const Dim& extent) { return extent.least(); });
}

int64_t points_at(const std::vector<Axis>& axes, const SizeValues& sizes) {
  return count_points(axes, [&](const Dim& extent) { return extent.at(sizes); });
}

NestCall call_at(const Nest& nest, const SizeValues& sizes) {
  // An access shrinks with the axes that it runs along.
  const auto bytes_of = [&](const Access& access) {
    std::vector<Axis> along;
    for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
      if (access.strides[axis] != 0) along.push_back(nest.axes[axis]);
    }
    return access.bytes() * (real(points_at(along, sizes)) / real(most_points(along)));
  };
  NestCall call{
      sizes, points_at(nest.spatial, sizes), points_at(nest.reduce, sizes), {}, bytes_of(nest.result)};
  for (const Access& operand : nest.operands)
    call.distinct_bytes += call.operand_bytes.emplace_back(bytes_of(operand));
  return call;
}

std::vector<NestCall> usual_calls(const Nest& nest) {
  OpenSizes sizes;
  for (const Axis& axis : nest.axes) {
    for (const OpenSize& size : sizes_of(axis.extent)) {
      if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  }
  std::vector<NestCall> calls;
  for (const SizeValues& values : usual_sizes(sizes)) calls.push_back(call_at(nest, values));
  return calls;
}

}  // namespace autotune
