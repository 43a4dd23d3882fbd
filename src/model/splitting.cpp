#include "model/splitting.h"

#include <numeric>
#include <optional>
#include <utility>

#include "model/affine.h"
#include "model/equal_extents.h"

namespace autotune::model {
namespace {

constexpr int kMostSplits = 8;

struct AxisSplit {
  size_t axis = 0;
  Dim outer;
  Dim inner;
};

// After how many steps along an axis the division's remainder comes round again; 1 if that is not known.
Dim period_of(const Expr& division, const Axis& axis) {
  if (division->op == Op::kFloorDiv || division->op == Op::kFloorMod)
    return division->integer / std::gcd(division->integer, slope(division->args[0], axis.name).value_or(0));
  const Dim stride = stride_along(division->args[0], axis.name).value_or(0);
  if (stride == 0 || stride.least() < 0 || !is_formula(division->args[1])) return 1;
  const Dim divisor(division->args[1]);
  return divisor.least() >= 0 && divisor.is_multiple_of(stride) ? divisor / stride : Dim(1);
}

std::optional<AxisSplit> useful_split(const Stage& stage, const std::vector<SizeRule>& rules) {
  for (const Expr& division : divisions_of(stage.body)) {
    for (size_t a = 0; a < stage.spatial.size(); ++a) {
      const Dim& extent = stage.spatial[a].extent;
      const Dim period = period_of(division, stage.spatial[a]);
      if (period == 1 || period == extent || extent == 0) continue;
      for (const Dim& same : formulas_equal_to(extent, rules)) {
        if (same.is_multiple_of(period)) return AxisSplit{a, same / period, period};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void split_axes(Stage& stage, Placement& destination, const std::vector<SizeRule>& rules) {
  for (int count = 0; count < kMostSplits; ++count) {
    const std::optional<AxisSplit> split = useful_split(stage, rules);
    if (!split) return;
    Axis& outer = stage.spatial[split->axis];
    const Axis inner{"s" + std::to_string(count), split->inner};
    outer.extent = split->outer;
    stage.body = substitute(stage.body, {{outer.name, outer.index() * Expr(inner.extent) + inner.index()}});
    Dim& outer_stride = destination.strides[split->axis];
    const Dim stride = std::exchange(outer_stride, outer_stride * inner.extent);
    const auto after = static_cast<ptrdiff_t>(split->axis) + 1;
    stage.spatial.insert(stage.spatial.begin() + after, inner);
    destination.strides.insert(destination.strides.begin() + after, stride);
  }
}

}  // namespace autotune::model
