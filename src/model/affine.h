// Whether an offset moves evenly with its indices, which is when a kernel can use a view instead of a copy.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/elements.h"
#include "ir/traverse.h"
#include "onnx/field.h"

namespace autotune::model {

using graph::axes_for;

inline Placement dense_placement(const std::vector<int64_t>& shape) {
  const Tensor tensor{.shape = shape};
  return {0, tensor.strides(), tensor.elements()};
}

inline Placement placement_in_array(const Tensor& tensor) {
  return tensor.placement ? *tensor.placement : dense_placement(tensor.shape);
}

// Visits where in its array each of the tensor's elements lies, in row-major order.
void for_each_offset(const Tensor& tensor, const auto& visit) {
  const Placement placement = placement_in_array(tensor);
  std::vector<int64_t> indices(tensor.shape.size());
  int64_t offset = placement.offset;
  for (int64_t left = tensor.elements(); left > 0; --left) {
    visit(offset);
    for (size_t d = indices.size(); d-- > 0; indices[d] = 0) {
      offset += placement.strides[d];
      if (++indices[d] < tensor.shape[d]) break;
      offset -= placement.strides[d] * tensor.shape[d];
    }
  }
}

// From the bytes of its array, starting at element `first`.
inline Elements elements_of(const Tensor& tensor, std::string_view bytes, int64_t first = 0) {
  const int size = size_of(tensor.dtype);
  std::string dense;
  dense.reserve(tensor.bytes());
  for_each_offset(tensor, [&](int64_t offset) { dense += bytes.substr((offset - first) * size, size); });
  return {tensor.dtype, std::move(dense)};
}

// Nothing unless the offset is affine in the axes, and in nothing else.
inline std::optional<Placement> placement_of(const Expr& offset, const std::vector<Axis>& axes,
                                             int64_t elements) {
  Placement placement{.elements = elements};
  Expr rest = offset;
  for (const Axis& axis : axes) {
    const std::optional<int64_t> stride = slope(offset, axis.name);
    if (!stride) return std::nullopt;
    placement.strides.push_back(*stride);
    rest = rest - axis.index() * *stride;
  }
  const std::optional<int64_t> start = constant_index(rest);
  if (!start) return std::nullopt;
  placement.offset = *start;
  return placement;
}

// The tensor's last real dimension still runs along memory, so a kernel is as fast as it was when tuned.
inline bool keeps_rows_whole(const Placement& placement, const std::vector<int64_t>& shape) {
  bool is_last = true;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    if (is_last ? placement.strides[d] != 1 : placement.strides[d] < 1) return false;
    is_last = false;
  }
  return true;
}

inline size_t divisions_in(const Expr& expr) {
  return parts_of(expr, Op::kFloorDiv).size() + parts_of(expr, Op::kFloorMod).size();
}

}  // namespace autotune::model
