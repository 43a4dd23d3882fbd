// Packing is a stage like any other. It runs once for a constant, or else for each panel.
#include <algorithm>

#include "schedule/estimate.h"
#include "schedule/lower_nest.h"
#include "schedule/nest_lowering.h"

namespace autotune {
namespace {

// The dimensions of an operand laid out in the order of its use.
struct PackedShape {
  std::vector<Axis> panels;  // which panel
  std::vector<Axis> steps;
  std::vector<Axis> places;  // within the tile
  std::vector<Expr> in_range;
};

PackedShape packed_shape(const NestLowering& l, const Access& operand) {
  PackedShape shape;
  for (size_t a = 0; a < l.axes.size(); ++a) {
    if (!operand.varies(a)) continue;
    const bool is_step = l.nest.is_reduce_axis(a);
    shape.panels.push_back(l.axes[a].coordinate);
    std::vector<Axis>& group = is_step ? shape.steps : shape.places;
    group.insert(a == l.orientation.vector_axis || is_step ? group.end() : group.begin(), l.axes[a].within);
    shape.in_range.push_back(less(l.axes[a].position(), l.axes[a].extent));
  }
  return shape;
}

// Panels are used in the order of memory, so each row of a block fetches its share of the next. The first
// follows the last: on Intel's cores each prefetch from an unmapped page walks the page tables.
Lookahead lookahead_in(const NestLowering& l, TensorId buffer, const PackedShape& shape) {
  const int64_t steps = volume(shape.steps);
  const int64_t per_step = ceil_div(volume(shape.places), l.tiling.row_tiles / l.tiling.row_blocks);
  const int64_t panels = volume(shape.panels);
  const int64_t panel = steps * volume(shape.places);
  const int64_t share = steps * per_step;
  const Expr next_panel = (linearize(indices_of(shape.panels), shape.panels) + 1) % panels * panel;
  const Expr first = min(next_panel + l.row_in_block().index() * share, panels * panel - share);
  return {buffer, first + linearize(indices_of(shape.steps), shape.steps) * per_step, per_step};
}

// Returns the packed element.
Expr pack(NestLowering& l, const Expr& source, const PackedShape& shape, bool ahead) {
  std::vector<Tensor>& buffers = l.program.buffers;
  std::vector<Axis> axes = ahead ? shape.panels : std::vector<Axis>();
  axes.insert(axes.end(), shape.steps.begin(), shape.steps.end());
  axes.insert(axes.end(), shape.places.begin(), shape.places.end());
  const std::string name = buffers[source->tensor()].name + "_packed" + std::to_string(buffers.size());
  const auto buffer = static_cast<TensorId>(buffers.size());
  buffers.push_back({name, {volume(axes)}, ahead ? Role::kDerived : Role::kScratch, source->dtype()});
  Expr packed = buffer_element(buffer, linearize(indices_of(axes), axes), source->dtype());

  const Nest copy = make_nest(
      {.name = name, .spatial = axes, .body = guarded(source, all_of(shape.in_range)), .destination = packed},
      buffers);
  const std::vector<Orientation> orientations = orientations_of(copy, l.tiling.lanes);
  const Tiling tiling =
      plain_tiling(copy, orientations, {.target = &l.target, .threads = ahead ? l.target.threads : 1});
  if (ahead) {
    lower_as_kernel(copy, tiling, l.target, l.program);
  } else {
    l.panel_packing = lower_in_place(copy, tiling, l.target, l.program);
  }
  return packed;
}

}  // namespace

void pack_operands(NestLowering& lowering) {
  const Orientation& o = lowering.orientation;
  std::vector<std::pair<Expr, Expr>> replacements;
  for (size_t i = 0; i < lowering.nest.operands.size(); ++i) {
    if (!o.prepacked[i] && !(lowering.tiling.pack && i == o.panel)) continue;
    const Expr source = substitute(lowering.nest.operands[i].load, lowering.split);
    const PackedShape shape = packed_shape(lowering, lowering.nest.operands[i]);
    const Expr packed = pack(lowering, source, shape, o.prepacked[i]);
    replacements.emplace_back(source, packed);
    if (lowering.tiling.prefetch && i == o.panel)
      lowering.recipe.lookahead = lookahead_in(lowering, packed->tensor(), shape);
  }
  lowering.recipe.body = rewrite(lowering.recipe.body, Op::kLoad, [&](const Expr& old) {
    const auto found = std::ranges::find(replacements, old, &std::pair<Expr, Expr>::first);
    return found == replacements.end() ? old : found->second;
  });
}

}  // namespace autotune
