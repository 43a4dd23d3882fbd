#include "model/boxes.h"

#include <algorithm>
#include <optional>

#include "ir/traverse.h"

namespace autotune::model {
namespace {

struct Seam {
  size_t axis = 0;
  Dim position;  // of the first element beyond it
};

// A position on the two sides of which the field reads different things.
std::optional<Seam> seam_of(const graph::Field& field, const Dims& strides) {
  constexpr int64_t kLeastElements = 1024;
  constexpr int64_t kLeastRun = 16;
  if (field.elements().most() < kLeastElements) return std::nullopt;
  const Expr element = field.any_element();
  const auto reads = [&](size_t arm) { return !parts_of(element->args[arm], Op::kLoad).empty(); };
  if (element->op != Op::kSelect || !reads(1) || !reads(2)) return std::nullopt;
  const std::vector<Axis> axes = graph::axes_for(field.shape);
  for (const Expr& condition : conjuncts(element->args[0])) {
    for (size_t a = 0; a < axes.size() && condition->op == Op::kNonNegative; ++a) {
      const Expr first = axes[a].index() - condition->args[0];
      const Expr end = condition->args[0] + axes[a].index() + 1;
      if (!is_formula(first) && !is_formula(end)) continue;
      const Dim position(is_formula(first) ? first : end);
      const Dim beyond = axes[a].extent - position;
      if (position.least() < 0 || beyond.least() < 0) continue;
      if (std::min(position.most(), beyond.most()) * strides[a].most() >= kLeastRun) return Seam{a, position};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<PlacedBox> cut_into_boxes(const graph::Field& field, const Placement& placement) {
  constexpr size_t kMostBoxes = 16;
  std::vector<PlacedBox> boxes = {{field, placement}};
  for (size_t b = 0; b < boxes.size() && boxes.size() < kMostBoxes;) {
    const std::optional<Seam> seam = seam_of(boxes[b].field, placement.strides);
    if (!seam) {
      ++b;
      continue;
    }
    PlacedBox rest = boxes[b];
    boxes[b].field.shape[seam->axis] = seam->position;
    rest.field.shape[seam->axis] -= seam->position;
    rest.field.at = [at = rest.field.at, cut = *seam](graph::Indices indices) {
      indices[cut.axis] = indices[cut.axis] + Expr(cut.position);
      return at(indices);
    };
    rest.placement.offset += seam->position * placement.strides[seam->axis];
    boxes.push_back(std::move(rest));
  }
  return boxes;
}

}  // namespace autotune::model
