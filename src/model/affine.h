// Whether an offset moves evenly with its indices, which is when a kernel can use a view instead of a copy.
#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/elements.h"
#include "ir/traverse.h"
#include "onnx/field.h"

namespace autotune::model {

using graph::axes_for;

inline Placement dense_placement(const Dims& shape) {
  const Tensor tensor{.shape = shape};
  return {0, tensor.strides(), tensor.elements()};
}

inline Placement placement_in_array(const Tensor& tensor) {
  return tensor.placement ? *tensor.placement : dense_placement(tensor.shape);
}

// Visits where in its array each element of a tensor of fixed shape lies, in row-major order.
void for_each_offset(const Tensor& tensor, const auto& visit) {
  const Placement placement = placement_in_array(tensor);
  const std::vector<int64_t> shape = fixed(tensor.shape), strides = fixed(placement.strides);
  std::vector<int64_t> indices(shape.size());
  int64_t offset = placement.offset.fixed();
  for (int64_t left = tensor.elements().fixed(); left > 0; --left) {
    visit(offset);
    for (size_t d = indices.size(); d-- > 0; indices[d] = 0) {
      offset += strides[d];
      if (++indices[d] < shape[d]) break;
      offset -= strides[d] * shape[d];
    }
  }
}

// From the bytes of its array, starting at element `first`.
inline Elements elements_of(const Tensor& tensor, std::string_view bytes, int64_t first = 0) {
  const int size = size_of(tensor.dtype);
  std::string dense;
  dense.reserve(tensor.bytes().fixed());
  for_each_offset(tensor, [&](int64_t offset) { dense += bytes.substr((offset - first) * size, size); });
  return {tensor.dtype, std::move(dense)};
}

// Nothing unless the offset is affine in the axes, and otherwise depends only on sizes.
inline std::optional<Placement> placement_of(const Expr& offset, const std::vector<Axis>& axes,
                                             const Dim& elements) {
  Placement placement{.elements = elements};
  Expr rest = offset;
  for (const Axis& axis : axes) {
    const std::optional<Dim> stride = stride_along(offset, axis.name);
    if (!stride) return std::nullopt;
    placement.strides.push_back(*stride);
    rest = rest - axis.index() * Expr(*stride);
  }
  if (!is_formula(rest)) return std::nullopt;
  placement.offset = Dim(rest);
  return placement;
}

// The tensor's last real dimension still runs along memory, so a kernel is as fast as it was when tuned.
inline bool keeps_rows_whole(const Placement& placement, const Dims& shape) {
  bool is_last = true;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    if (is_last ? placement.strides[d] != 1 : placement.strides[d].most() < 1) return false;
    is_last = false;
  }
  return true;
}

// But for those of sizes alone, which a kernel works out once.
inline std::vector<Expr> divisions_of(const Expr& expr) {
  std::vector<Expr> divisions;
  for (const Op op : {Op::kFloorDiv, Op::kFloorMod, Op::kQuotient, Op::kModulo}) {
    if (expr->is_open || op == Op::kFloorDiv || op == Op::kFloorMod)
      std::ranges::remove_copy_if(parts_of(expr, op), std::back_inserter(divisions), is_formula);
  }
  return divisions;
}

inline size_t divisions_in(const Expr& expr) { return divisions_of(expr).size(); }

}  // namespace autotune::model
