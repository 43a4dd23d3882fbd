// Packing is a stage like any other. It runs once for a constant, or else for each panel.
#include <algorithm>

#include "schedule/convolution.h"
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
Expr lookahead_offset(const NestLowering& l, TensorId buffer, const PackedShape& shape,
                      const Expr& per_step) {
  const Dim steps = volume(shape.steps);
  const Expr share = steps * per_step;
  // Where panels are strips, only a whole column of them is one stretch of memory.
  const int64_t ahead = l.nest.is_open() ? l.tiling.reduce_blocks : 1;
  const Expr next_panel = (linearize(indices_of(shape.panels), shape.panels) + ahead) % volume(shape.panels) *
                          steps * volume(shape.places);
  const Expr first =
      min(next_panel + l.row_in_block().index() * share, l.program.buffers[buffer].elements() - share);
  return first + linearize(indices_of(shape.steps), shape.steps) * per_step;
}

Lookahead lookahead_in(NestLowering& l, TensorId buffer, const PackedShape& shape) {
  const int64_t places = volume(shape.places).fixed();
  if (!l.nest.is_open()) {
    const int64_t per_step = ceil_div(places, l.tiling.row_tiles / l.tiling.row_blocks);
    return {buffer, lookahead_offset(l, buffer, shape, per_step), per_step};
  }
  // The pace follows the call, and the instructions are enough for that of so many rows.
  constexpr int64_t kUsualRows = 4;
  const Expr rows = l.rows_in_block();
  l.panel_packing.emplace_back(Let{l.local("$pace"), (places - 1) / rows + 1});
  return {buffer, lookahead_offset(l, buffer, shape, variable(l.local("$pace"), {1, places})),
          ceil_div(places, std::min(rows->range.most, kUsualRows)), less(rows, kUsualRows), places};
}

// Copies `source` over these axes, and returns the packed element.
Expr pack(NestLowering& l, const Expr& source, const std::vector<Axis>& axes, bool ahead) {
  std::vector<Tensor>& buffers = l.program.buffers;
  const std::string name = buffers[source->tensor()].name + "_packed" + std::to_string(buffers.size());
  const auto buffer = static_cast<TensorId>(buffers.size());
  buffers.push_back({name, {volume(axes)}, ahead ? Role::kDerived : Role::kScratch, source->dtype()});
  Expr packed = buffer_element(buffer, linearize(indices_of(axes), axes), source->dtype());

  const Nest copy =
      make_nest({.name = name, .spatial = axes, .body = source, .destination = packed}, buffers);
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

Expr pack_in_panels(NestLowering& l, const Expr& source, const PackedShape& shape, bool ahead) {
  return pack(l, guarded(source, all_of(shape.in_range)),
              chain({ahead ? shape.panels : std::vector<Axis>(), shape.steps, shape.places}), ahead);
}

// Where sizes vary, small and large calls may have other tiles and yet share one copy of the weights. So its
// layout owes nothing to the tile: a strip of one vector's width runs through the whole reduction.
Expr pack_in_strips(NestLowering& l, const Access& operand) {
  std::vector<Axis> axes;
  std::vector<Expr> indices;
  std::optional<Expr> within_strip;
  Expr source = operand.load;
  const Axis lanes{"$lane", l.tiling.lanes};
  for (size_t a = 0; a < l.axes.size(); ++a) {
    if (!operand.varies(a)) continue;
    const Axis& axis = l.nest.axes[a];
    const int64_t width = a == l.orientation.vector_axis ? l.tiling.lanes : 1;
    axes.push_back({axis.name, ceil_div(axis.extent, width)});
    indices.push_back(l.axes[a].position() / width);
    if (width == 1) continue;
    const Expr position = axes.back().index() * width + lanes.index();
    source = guarded(substitute(source, {{axis.name, position}}), less(position, axis.extent));
    within_strip = l.axes[a].position() % width;
  }
  if (within_strip) {
    axes.push_back(lanes);
    indices.push_back(*within_strip);
  }
  const Expr packed = pack(l, source, axes, true);
  return buffer_element(packed->tensor(), linearize(indices, axes), packed->dtype());
}

}  // namespace

void pack_operands(NestLowering& lowering) {
  const Orientation& o = lowering.orientation;
  std::vector<std::pair<Expr, Expr>> replacements;
  for (size_t i = 0; i < lowering.nest.operands.size(); ++i) {
    if (!o.prepacked[i] && !(lowering.tiling.pack && i == o.panel)) continue;
    const Expr source = substitute(lowering.nest.operands[i].load, lowering.split);
    const PackedShape shape = packed_shape(lowering, lowering.nest.operands[i]);
    const Expr packed = o.prepacked[i] && lowering.nest.is_open()
                            ? pack_in_strips(lowering, lowering.nest.operands[i])
                            : pack_in_panels(lowering, source, shape, o.prepacked[i]);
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
