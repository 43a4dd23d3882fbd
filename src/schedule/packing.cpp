// Packing is a stage like any other. It runs once for a constant, or else for each panel.
#include <algorithm>
#include <ranges>

#include "schedule/convolution.h"
#include "schedule/estimate.h"
#include "schedule/lower_nest.h"
#include "schedule/matrix_tile.h"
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

// Elements that a step takes from one constant, evenly apart, are packed side by side and so are one stream.
struct PackedTogether {
  std::vector<size_t> operands;
  Axis member;
  Expr load;  // of any member
};

PackedTogether packed_together(const NestLowering& l, size_t first) {
  const Expr& load = l.nest.operands[first].load;
  std::vector<size_t> operands = {first};
  int64_t gap = 0;
  const bool takes_several = load->dtype() == DType::kWord || l.nest.shortcut;
  for (size_t i = first + 1; i < l.nest.operands.size() && takes_several; ++i) {
    const Expr& other = l.nest.operands[i].load;
    if (!l.orientation.prepacked[i] || other->tensor() != load->tensor() || other->type != load->type ||
        other->guard() != load->guard())
      continue;
    const std::optional<int64_t> distance = constant_index(other->offset() - load->offset());
    if (!distance || (gap != 0 && *distance != gap * std::ssize(operands))) continue;
    gap = *distance / std::ssize(operands);
    operands.push_back(i);
  }
  const Axis member{"$member", std::ssize(operands)};
  return {operands, member,
          with_args(load, {load->guard(), load->fill(), load->offset() + member.index() * gap})};
}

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
  const int64_t per_line = kLineBytes / size_of(l.program.buffers[buffer].dtype);
  if (!l.nest.is_open()) {
    const int64_t per_step = ceil_div(places, l.tiling.row_tiles / l.tiling.row_blocks);
    return {buffer, per_line, lookahead_offset(l, buffer, shape, per_step), per_step};
  }
  // The pace follows the call, and the instructions are enough for that of so many rows.
  constexpr int64_t kUsualRows = 4;
  const Expr rows = l.rows_in_block();
  l.panel_packing.emplace_back(Let{l.local("$pace"), (places - 1) / rows + 1});
  return {buffer,
          per_line,
          lookahead_offset(l, buffer, shape, variable(l.local("$pace"), {1, places})),
          ceil_div(places, std::min(rows->range.most, kUsualRows)),
          less(rows, kUsualRows),
          places};
}

// Copies `source` over these axes, and returns the packed element. What is kept stays as narrow as it was.
Expr pack(NestLowering& l, const Expr& source, const std::vector<Axis>& axes, bool ahead) {
  std::vector<Tensor>& buffers = l.program.buffers;
  const Tensor original = buffers[source->tensor()];
  const std::string name = original.name + "_packed" + std::to_string(buffers.size());
  const bool stays_short = ahead && is_short_float(original.dtype) && source->dtype() == DType::kFloat32;
  const auto buffer = static_cast<TensorId>(buffers.size());
  buffers.push_back({name,
                     {volume(axes)},
                     ahead ? Role::kDerived : Role::kScratch,
                     stays_short ? original.dtype : source->dtype()});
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
Expr pack_in_strips(NestLowering& l, const PackedTogether& group) {
  const Access& operand = l.nest.operands[group.operands[0]];
  std::vector<Axis> axes;
  std::vector<Expr> indices;
  std::optional<Expr> within_strip;
  Expr source = group.load;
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
  axes.push_back(group.member);
  indices.push_back(group.member.index());
  if (within_strip) {
    // A matrix instruction takes both words of each lane together.
    const int from_end = is_matrix_step(l.nest.body) ? 1 : 0;
    axes.insert(axes.end() - from_end, lanes);
    indices.insert(indices.end() - from_end, *within_strip);
  }
  const Expr packed = pack(l, source, axes, true);
  return buffer_element(packed->tensor(), linearize(indices, axes), packed->dtype());
}

// The panel is packed already, so this reads it by whole vectors. `parts` are those that hold it in the body.
void decode_panel(NestLowering& l, const std::vector<Expr>& parts) {
  const Axis& column = l.axes[l.orientation.vector_axis.value()].within;
  const Axis part{"$part", std::ssize(parts)};
  std::vector<Axis> steps;
  for (size_t a = l.nest.spatial.size(); a < l.axes.size(); ++a) {
    if (depends_on(parts[0], l.axes[a].within.name)) steps.push_back(l.axes[a].within);
  }
  const std::vector<Axis> axes = chain({steps, {part, column}});
  const auto buffer = static_cast<TensorId>(l.program.buffers.size());
  l.program.buffers.push_back({l.nest.name + "_decoded", {volume(axes)}, Role::kScratch, parts[0]->dtype()});
  const Expr in_range = all_of(packed_shape(l, l.nest.operands[l.orientation.panel.value()]).in_range);

  Block code;
  for (int64_t first = 0; first < column.extent; first += l.tiling.lanes) {
    const Bindings vector = {{column.name, first + lane(l.tiling.lanes)}};
    Block stores;
    for (int64_t i = 0; i < part.extent; ++i) {
      const Expr offset = substitute(linearize(indices_of(axes), axes), {{part.name, i}});
      stores.emplace_back(Store{buffer, substitute(offset, vector), substitute(parts[i], vector)});
      l.recipe.body = rewrite(l.recipe.body, parts[i]->op, [&](const Expr& old) {
        return old == parts[i] ? buffer_element(buffer, offset, old->dtype()) : old;
      });
    }
    const Expr has_vector = substitute(in_range, {{column.name, first}});
    append(code, is_true(has_vector) ? std::move(stores) : Block{Branch{has_vector, std::move(stores), {}}});
  }
  for (const Axis& step : steps | std::views::reverse)
    code = {Loop{step.name, 0, step.extent, std::move(code)}};
  append(l.panel_packing, std::move(code));
}

}  // namespace

void pack_operands(NestLowering& lowering) {
  const Orientation& o = lowering.orientation;
  std::vector<std::pair<Expr, Expr>> replacements;
  std::vector<bool> is_packed(lowering.nest.operands.size());
  for (size_t i = 0; i < lowering.nest.operands.size(); ++i) {
    if (is_packed[i] || (!o.prepacked[i] && !(lowering.tiling.packs_panel() && i == o.panel))) continue;
    const PackedTogether group = packed_together(lowering, i);
    PackedShape shape = packed_shape(lowering, lowering.nest.operands[i]);
    shape.places.insert(is_matrix_step(lowering.nest.body) ? shape.places.end() : shape.places.begin(),
                        group.member);
    const Expr packed =
        o.prepacked[i] && lowering.nest.is_open()
            ? pack_in_strips(lowering, group)
            : pack_in_panels(lowering, substitute(group.load, lowering.split), shape, o.prepacked[i]);
    for (int64_t member = 0; member < group.member.extent; ++member) {
      const size_t operand = group.operands[member];
      is_packed[operand] = true;
      replacements.emplace_back(substitute(lowering.nest.operands[operand].load, lowering.split),
                                substitute(packed, {{group.member.name, member}}));
    }
    if (lowering.tiling.prefetch && i == o.panel)
      lowering.recipe.lookahead = lookahead_in(lowering, packed->tensor(), shape);
  }
  lowering.recipe.change_operands([&](const Expr& old) {
    const auto found = std::ranges::find(replacements, old, &std::pair<Expr, Expr>::first);
    return found == replacements.end() ? old : found->second;
  });
  if (!lowering.tiling.pack || o.decoding == 0) return;
  const auto panel = std::ranges::find(
      replacements, substitute(lowering.nest.operands[o.panel.value()].load, lowering.split),
      &std::pair<Expr, Expr>::first);
  decode_panel(lowering, factors_reading(lowering.recipe.body, panel->second->tensor()));
}

}  // namespace autotune
