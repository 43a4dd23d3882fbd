#include "schedule/lower_nest.h"

#include <algorithm>

#include "schedule/edges.h"
#include "schedule/estimate.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

class NestLowering {
 public:
  NestLowering(const Nest& nest, const Tiling& tiling, const Target& target, Program& program)
      : nest_(nest), t_(tiling), o_(*tiling.orientation), target_(target), program_(program) {
    split_axes();
    write_recipe();
    const std::vector<Expr> ensured = skip_padded_taps(recipe_);
    pack_operands();
    recipe_.body = rewrite(recipe_.body, Op::kLoad, [&](const Expr& old) {
      std::vector<Expr> needed = conjuncts(old->guard());
      std::erase_if(needed,
                    [&](const Expr& condition) { return std::ranges::count(ensured, condition) > 0; });
      return load(old->tensor(), {old->offset()}, all_of(needed), old->fill());
    });
    if (t_.reduce_blocks > 1) add_parking();
  }

  Block work_item(const std::string& item_name) {
    const Expr item = variable(item_name, {0, t_.work_items() - 1});
    const Expr row_block = t_.rows_outer ? item / t_.column_blocks : item % t_.row_blocks;
    const Expr column_block = t_.rows_outer ? item % t_.column_blocks : item / t_.row_blocks;
    // Blocks differ in size by one tile at most.
    const auto first_row = [&](const Expr& block) { return block * t_.row_tiles / t_.row_blocks; };
    const auto first_column = [&](const Expr& block) { return block * t_.column_tiles / t_.column_blocks; };

    Block tile = coordinates(first_row(row_block) + row_in_block().index(), false);
    append(tile, dispatch(0, {}));
    Block panel = panel_packing_;
    panel.emplace_back(
        Loop{row_in_block().name, 0, first_row(row_block + 1) - first_row(row_block), std::move(tile)});
    const Axis column{local("$column"), t_.column_tiles};
    Block body = coordinates(column.index(), true);
    if (t_.reduce_blocks > 1) {
      body.emplace_back(Loop{reduce_block().name, 0, t_.reduce_blocks, std::move(panel)});
    } else {
      append(body, std::move(panel));
    }
    return {Loop{column.name, first_column(column_block), first_column(column_block + 1), std::move(body)}};
  }

 private:
  std::string local(const std::string& name) const { return nest_.name + "/" + name; }
  Axis row_in_block() const { return {local("$row"), ceil_div(t_.row_tiles, t_.row_blocks)}; }
  Axis reduce_block() const { return {local("$block"), t_.reduce_blocks}; }

  // Every axis becomes a coordinate and a place within; an uncut one has only one of them.
  void split_axes() {
    for (size_t a = 0; a < nest_.axes.size(); ++a) {
      const Axis& axis = nest_.axes[a];
      const bool blocked = a == o_.blocked_axis && t_.reduce_blocks > 1;
      const int64_t size = !nest_.is_reduce_axis(a) ? t_.tile_extent(nest_, a)
                           : blocked                ? t_.reduce_block_size
                                                    : axis.extent;
      const Axis coordinate =
          blocked ? reduce_block() : Axis{local("#" + axis.name), ceil_div(axis.extent, size)};
      axes_.push_back({coordinate, {local(axis.name), size}, axis.extent});
      split_.emplace_back(axis.name, axes_.back().position());
    }
  }

  void write_recipe() {
    recipe_ = {.name = nest_.name,
               .reduction = nest_.reduction,
               .body = substitute(nest_.body, split_),
               .tail = substitute(nest_.tail, split_),
               .destination = substitute(nest_.destination, split_),
               .lanes = t_.lanes,
               .vectors = t_.vectors,
               .transposed = o_.transposed};
    if (t_.shares_window(nest_) && nest_.operands[o_.window->operand].varies(*o_.vector_axis)) {
      recipe_.sliding = nest_.operands[o_.window->operand].load->tensor();
    }
    for (size_t a = 0; a < axes_.size(); ++a) {
      const auto& [coordinate, within, extent] = axes_[a];
      if (!nest_.is_reduce_axis(a)) {
        if (a == o_.row_axis) recipe_.row = within.name;
        if (a == o_.vector_axis) recipe_.column = within.name;
        if (nest_.unrolled[a]) recipe_.unrolled.push_back(within);
      } else if (a == o_.vector_axis) {
        recipe_.across_lanes = within;
      } else {
        const auto loops_inside = static_cast<int>(axes_.size() - 1 - a);
        const int64_t unroll = loops_inside < t_.unrolled_loops    ? extent
                               : loops_inside == t_.unrolled_loops ? t_.partial_unroll
                                                                   : 1;
        recipe_.loops.push_back(
            {within, 0, min(within.extent, extent - coordinate.index() * within.extent), unroll});
      }
    }
  }

  // The dimensions of an operand laid out in the order of its use.
  struct PackedShape {
    std::vector<Axis> panels;  // which panel
    std::vector<Axis> steps;
    std::vector<Axis> places;  // within the tile
    std::vector<Expr> in_range;
  };

  PackedShape packed_shape(const Access& operand) const {
    PackedShape shape;
    for (size_t a = 0; a < axes_.size(); ++a) {
      if (!operand.varies(a)) continue;
      shape.panels.push_back(axes_[a].coordinate);
      std::vector<Axis>& group = nest_.is_reduce_axis(a) ? shape.steps : shape.places;
      group.insert(a == o_.vector_axis || nest_.is_reduce_axis(a) ? group.end() : group.begin(),
                   axes_[a].within);
      shape.in_range.push_back(less(axes_[a].position(), axes_[a].extent));
    }
    return shape;
  }

  void pack_operands() {
    std::vector<std::pair<Expr, Expr>> replacements;
    for (size_t i = 0; i < nest_.operands.size(); ++i) {
      if (!o_.prepacked[i] && !(t_.pack && i == o_.panel)) continue;
      const Expr source = substitute(nest_.operands[i].load, split_);
      replacements.emplace_back(
          source, pack(source, packed_shape(nest_.operands[i]), o_.prepacked[i], i == o_.panel));
    }
    recipe_.body = rewrite(recipe_.body, Op::kLoad, [&](const Expr& old) {
      const auto found = std::ranges::find(replacements, old, &std::pair<Expr, Expr>::first);
      return found == replacements.end() ? old : found->second;
    });
  }

  // Packing is a stage like any other: once for a constant, or else for each panel. Returns the packed
  // element.
  Expr pack(const Expr& source, const PackedShape& shape, bool ahead, bool is_panel) {
    std::vector<Axis> axes = ahead ? shape.panels : std::vector<Axis>();
    axes.insert(axes.end(), shape.steps.begin(), shape.steps.end());
    axes.insert(axes.end(), shape.places.begin(), shape.places.end());
    const std::string name =
        program_.buffers[source->tensor()].name + "_packed" + std::to_string(program_.buffers.size());
    const auto buffer = static_cast<TensorId>(program_.buffers.size());
    program_.buffers.push_back({name, {volume(axes)}, ahead ? Role::kDerived : Role::kScratch});
    Expr packed = load(buffer, {linearize(indices_of(axes), axes)}, Expr::boolean(true), 0.0);

    const Nest copy = make_nest({.name = name,
                                 .spatial = axes,
                                 .body = guarded(source, all_of(shape.in_range)),
                                 .destination = packed},
                                program_.buffers);
    const std::vector<Orientation> orientations = orientations_of(copy, t_.lanes);
    const Tiling tiling =
        plain_tiling(copy, orientations, {.target = &target_, .threads = ahead ? target_.threads : 1});
    if (ahead) {
      lower_as_kernel(copy, tiling, target_, program_);
    } else {
      panel_packing_ = lower_in_place(copy, tiling, target_, program_);
    }
    if (t_.prefetch && is_panel) add_lookahead(buffer, shape);
    return packed;
  }

  // Panels are used in the order of memory, so each row of a block fetches its share of the next. The first
  // follows the last: on Intel's cores each prefetch from an unmapped page walks the page tables.
  void add_lookahead(TensorId buffer, const PackedShape& shape) {
    const int64_t steps = volume(shape.steps);
    const int64_t per_step = ceil_div(volume(shape.places), t_.row_tiles / t_.row_blocks);
    const int64_t panels = volume(shape.panels);
    const int64_t panel = steps * volume(shape.places);
    const int64_t share = steps * per_step;
    const Expr next_panel = (linearize(indices_of(shape.panels), shape.panels) + 1) % panels * panel;
    const Expr first = min(next_panel + row_in_block().index() * share, panels * panel - share);
    recipe_.lookahead = {buffer, first + linearize(indices_of(shape.steps), shape.steps) * per_step,
                         per_step};
  }

  void add_parking() {
    const int64_t tile = t_.rows * t_.vectors * t_.lanes;
    const Expr block = reduce_block().index();
    recipe_.parking = {static_cast<TensorId>(program_.buffers.size()), row_in_block().index() * tile,
                       less(block, 1), at_least(block, t_.reduce_blocks - 1)};
    program_.buffers.push_back({nest_.name + "_parked", {row_in_block().extent * tile}, Role::kScratch});
  }

  // Names the coordinates of the grid's row or column with this number.
  Block coordinates(const Expr& number, bool of_column) const {
    std::vector<Axis> group;
    for (size_t a = 0; a < nest_.spatial.size(); ++a) {
      if (o_.is_column[a] == of_column && axes_[a].coordinate.extent > 1)
        group.push_back(axes_[a].coordinate);
    }
    const std::vector<Expr> values = delinearize(number, group);
    Block block;
    for (size_t i = 0; i < group.size(); ++i) block.emplace_back(Let{group[i].name, values[i]});
    return block;
  }

  // Branches on the coordinates, from this axis on, to the code for each kind of tile.
  Block dispatch(size_t axis, const TileCase& so_far) const {
    if (axis == nest_.spatial.size()) return emit_tile(recipe_, so_far);
    if (axis != o_.row_axis && axis != o_.vector_axis) return dispatch(axis + 1, so_far);
    const Axis& coordinate = axes_[axis].coordinate;
    std::optional<Block> earlier;
    for (const Segment& segment : segments_of(axes_[axis], recipe_)) {
      TileCase tile = so_far;
      (axis == o_.row_axis ? tile.rows : tile.columns) = segment.size;
      tile.place.emplace_back(coordinate.name, variable(coordinate.name, segment.tiles));
      Block code = dispatch(axis + 1, tile);
      earlier = earlier ? Block{Branch{less(coordinate.index(), segment.tiles.least), std::move(*earlier),
                                       std::move(code)}}
                        : std::move(code);
    }
    return std::move(*earlier);
  }

  const Nest& nest_;
  const Tiling& t_;
  const Orientation& o_;
  const Target& target_;
  Program& program_;
  std::vector<TiledAxis> axes_;
  Bindings split_;
  TileRecipe recipe_;
  Block panel_packing_;
};

}  // namespace

void lower_as_kernel(const Nest& nest, const Tiling& tiling, const Target& target, Program& program) {
  Block body = NestLowering(nest, tiling, target, program).work_item(kWorkItem);
  program.kernels.push_back({nest.name, tiling.work_items(), std::move(body), nest.result.is_constant()});
}

Block lower_in_place(const Nest& nest, const Tiling& tiling, const Target& target, Program& program) {
  const std::string item = nest.name + "/$item";
  return {Loop{item, 0, tiling.work_items(), NestLowering(nest, tiling, target, program).work_item(item)}};
}

}  // namespace autotune
