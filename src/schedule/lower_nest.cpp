#include "schedule/lower_nest.h"

#include <algorithm>
#include <ranges>

#include "ir/verify.h"
#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "schedule/joined_dots.h"
#include "schedule/nest_lowering.h"
#include "schedule/open_edges.h"
#include "schedule/streaming.h"

namespace autotune {
namespace {

// Every axis becomes a coordinate and a place within; an uncut one has only one of them.
void split_axes(NestLowering& l) {
  for (size_t a = 0; a < l.nest.axes.size(); ++a) {
    const Axis& axis = l.nest.axes[a];
    const bool blocked = a == l.orientation.blocked_axis && l.tiling.reduce_blocks > 1;
    const Dim size = !l.nest.is_reduce_axis(a) ? l.tiling.tile_extent(l.nest, a)
                     : blocked                 ? l.tiling.reduce_block_size
                                               : axis.extent;
    const Axis coordinate =
        blocked ? l.reduce_block()
                : Axis{l.local("#" + axis.name), size == axis.extent ? 1 : ceil_div(axis.extent, size)};
    l.axes.push_back({coordinate, {l.local(axis.name), size}, axis.extent});
    l.split.emplace_back(axis.name, l.axes.back().position());
  }
  l.recipe = {.name = l.nest.name,
              .reduction = l.nest.reduction,
              .start = l.nest.identity(),
              .body = l.nest.body,
              .tail = l.nest.tail,
              .destination = l.nest.destination,
              .shortcut = l.nest.shortcut};
  for (Expr* expr : l.recipe.expressions()) *expr = substitute(*expr, l.split);
}

// Each place within a tile becomes its rows, its vectors, code of its own, or a loop of the reduction.
void shape_tile(NestLowering& l) {
  const Tiling& t = l.tiling;
  const Orientation& o = l.orientation;
  l.recipe.lanes = t.lanes;
  l.recipe.vectors = t.vectors;
  l.recipe.transposed = o.transposed;
  if (t.shares_window(l.nest) && l.nest.operands[o.window->operand].varies(*o.vector_axis))
    l.recipe.sliding = l.nest.operands[o.window->operand].load->tensor();
  for (size_t a = 0; a < l.axes.size(); ++a) {
    const auto& [coordinate, within, extent] = l.axes[a];
    if (!l.nest.is_reduce_axis(a)) {
      if (a == o.row_axis) l.recipe.row = within.name;
      if (a == o.vector_axis) l.recipe.column = within.name;
      if (l.nest.unrolled[a]) l.recipe.unrolled.push_back(within);
    } else if (a == o.vector_axis) {
      l.recipe.across_lanes = within;
    } else {
      const auto loops_inside = static_cast<int>(l.axes.size() - 1 - a);
      const int64_t unroll = loops_inside < t.unrolled_loops    ? extent.fixed()
                             : loops_inside == t.unrolled_loops ? t.partial_unroll
                                                                : 1;
      l.recipe.loops.push_back(
          {within, 0, min(within.extent, extent - coordinate.index() * within.extent), unroll});
    }
  }
}

void narrow_loops(NestLowering& l) { l.ensured = skip_padded_taps(l.recipe); }

Expr unless_ensured(const NestLowering& l, const Expr& guard) {
  std::vector<Expr> needed = conjuncts(guard);
  std::erase_if(needed, [&](const Expr& condition) { return std::ranges::count(l.ensured, condition) > 0; });
  return all_of(needed);
}

void mask_missing_taps(NestLowering& l) {
  const std::optional<MissingTaps> missing = find_missing_taps(l.recipe.body, l.program.buffers);
  if (!missing) return;
  const Expr pixel =
      select(unless_ensured(l, missing->has_tap), missing->pixel, structural_zero(l.nest.dtype()));
  l.recipe.body =
      rewrite(l.recipe.body, Op::kLoad, [&](const Expr& old) { return old == missing->pixel ? pixel : old; });
}

void drop_ensured_guards(NestLowering& l) {
  l.recipe.change_operands([&](const Expr& old) {
    return load(old->tensor(), {old->offset()}, unless_ensured(l, old->guard()), old->fill());
  });
}

// Integers may be added in any order, so a sum starts from the terms that its tail would add, such as a bias.
// The rows of a tile then share that work.
void start_from_bias(NestLowering& l) {
  TileRecipe& recipe = l.recipe;
  if (recipe.reduction != Reduction::kSum || l.nest.dtype() != DType::kInt32 || recipe.loops.empty() ||
      recipe.across_lanes || recipe.transposed)
    return;
  const Expr sum = reduced(DType::kInt32);
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (const Op op : {Op::kAdd, Op::kSub}) {
      for (const Expr& part : parts_of(recipe.tail, op)) {
        const Expr& term = part->args[1];
        if (has_moved || part->args[0] != sum || depends_on(term, sum->name) || depends_on(term, recipe.row))
          continue;
        const Expr mark = value_variable("$started", DType::kInt32);
        const Expr tail = rewrite(recipe.tail, op, [&](const Expr& e) { return e == part ? mark : e; });
        if (depends_on(tail, sum->name) || !parts_of(term, Op::kNonNegative).empty()) continue;
        recipe.tail = substitute(tail, {{mark->name, sum}});
        recipe.start = with_args(part, {recipe.start, term});
        has_moved = true;
      }
    }
  }
}

void block_long_sum(NestLowering& l) {
  int64_t terms = volume(l.nest.reduce).most() * l.nest.terms_of_step();
  if (const std::optional<Axis>& axis = l.recipe.across_lanes)
    terms = terms / axis->extent.most() * ceil_div(axis->extent.most(), l.tiling.vectors * l.tiling.lanes);
  l.recipe.sum_blocks = blocks_for_sum(l.nest, terms, l.tiling.reduce_blocks);
}

void carry_between_blocks(NestLowering& l) {
  const Tiling& t = l.tiling;
  if (t.reduce_blocks == 1) return;
  const int64_t tile = t.rows * t.vectors * t.lanes;
  const Expr block = l.reduce_block().index();
  const int64_t elements = l.row_in_block().extent.fixed() * tile;
  const int64_t compensations = l.recipe.sum_blocks && l.recipe.sum_blocks->compensated ? elements : 0;
  l.recipe.carry = {static_cast<TensorId>(l.program.buffers.size()), l.row_in_block().index() * tile,
                    less(block, 1), at_least(block, t.reduce_blocks - 1), compensations};
  l.program.buffers.push_back(
      {l.nest.name + "_carried", {elements + compensations}, Role::kScratch, l.nest.dtype()});
}

// A store to memory waits for its line. A sum of some length can hide that.
void prefetch_streamed_result(NestLowering& l) {
  constexpr int64_t kLeastTerms = 32;
  const Access& result = l.nest.result;
  const std::optional<size_t> along = l.orientation.vector_axis;
  if (along && result.strides[*along] == 1 && !l.recipe.carry && !l.recipe.transposed &&
      volume(l.nest.reduce).most() * l.nest.terms_of_step() >= kLeastTerms &&
      is_streamed(result.bytes(), l.target))
    l.recipe.result_line = kLineBytes / result.element_bytes;
}

// The tiles share each stream, in the order in which they mostly run.
void prefetch_streams_evenly(NestLowering& l) {
  if (l.streams.empty() || l.nest.is_open() || l.recipe.across_lanes) return;
  std::vector<Axis> columns;
  std::vector<Axis> rows;
  std::vector<Axis> steps;
  for (size_t a = 0; a < l.axes.size(); ++a) {
    const bool reduces = l.nest.is_reduce_axis(a);
    (reduces || l.orientation.is_column[a] ? columns : rows).push_back(l.axes[a].coordinate);
    if (reduces) steps.push_back(l.axes[a].within);
  }
  const std::vector<Axis> all = chain({columns, rows, steps});
  for (const auto& [buffer, first, elements] : l.streams) {
    const int64_t per_step = ceil_div(elements, volume(all).fixed());
    const Expr share =
        min(linearize(indices_of(chain({columns, rows})), chain({columns, rows})) * volume(steps) * per_step,
            elements - volume(steps) * per_step);
    l.recipe.streams.push_back({buffer, kLineBytes / size_of(l.program.buffers[buffer].dtype),
                                first + max(share, 0) + linearize(indices_of(steps), steps) * per_step,
                                per_step});
  }
}

struct Pass {
  const char* name;
  void (*run)(NestLowering&);
};

constexpr Pass kPasses[] = {
    {"split-axes", split_axes},
    {"shape-tile", shape_tile},
    {"narrow-loops", narrow_loops},
    {"mask-missing-taps", mask_missing_taps},  // these two before packing, which hides an operand's guard
    {"pack-operands", pack_operands},
    {"prove-joins", prove_joins},
    {"drop-ensured-guards", drop_ensured_guards},  // after it, since a copy covers the skipped taps too
    {"start-from-bias", start_from_bias},
    {"block-long-sum", block_long_sum},
    {"carry-between-blocks", carry_between_blocks},  // last: a long sum has more to carry
    {"prefetch-result", prefetch_streamed_result},
    {"prefetch-streams", prefetch_streams_evenly},
};

// What a recipe may mention: its own axes, and those of the kernel around the nest.
std::vector<std::string> variables_of(const NestLowering& l) {
  std::vector<std::string> names = l.nest.outer_variables;
  names.insert(names.end(), {l.row_in_block().name, l.local("$pace")});
  for (const TiledAxis& axis : l.axes) names.insert(names.end(), {axis.coordinate.name, axis.within.name});
  return names;
}

std::vector<Expr> expressions_of(TileRecipe& recipe) {
  std::vector<Expr> exprs;
  for (const Expr* expr : recipe.expressions()) exprs.push_back(*expr);
  for (const ReduceLoop& loop : recipe.loops) exprs.insert(exprs.end(), {loop.begin, loop.end});
  if (recipe.may_join) exprs.push_back(recipe.may_join);
  if (recipe.carry) exprs.push_back(recipe.carry->offset);
  if (recipe.lookahead) exprs.push_back(recipe.lookahead->offset);
  return exprs;
}

// Names the coordinates of the grid's row or column with this number.
Block coordinates(const NestLowering& l, const Expr& number, bool of_column) {
  std::vector<Axis> group;
  for (size_t a = 0; a < l.nest.spatial.size(); ++a) {
    if (l.orientation.is_column[a] == of_column && l.axes[a].coordinate.extent.most() > 1)
      group.push_back(l.axes[a].coordinate);
  }
  const std::vector<Expr> values = delinearize(number, group);
  Block block;
  for (size_t i = 0; i < group.size(); ++i) block.emplace_back(Let{group[i].name, values[i]});
  return block;
}

// Branches on the coordinates, from this axis on, to the code for each kind of tile.
Block dispatch(const NestLowering& l, const TileRecipe& recipe, size_t axis, const TileCase& so_far) {
  if (axis == l.nest.spatial.size()) return emit_tile(recipe, so_far);
  const bool is_row = axis == l.orientation.row_axis;
  if (!is_row && axis != l.orientation.vector_axis) return dispatch(l, recipe, axis + 1, so_far);
  const auto sized = [&](int64_t size) {
    TileCase tile = so_far;
    (is_row ? tile.rows : tile.columns) = size;
    return tile;
  };
  std::optional<Block> others;
  if (!l.axes[axis].extent.is_fixed()) {
    std::vector<OpenEdge> edges = open_edges_of(l.axes[axis], recipe);
    for (OpenEdge& edge : edges | std::views::reverse) {
      Block code = std::move(edge.definitions);
      append(code, dispatch(l, edge.recipe, axis + 1, sized(edge.size)));
      others =
          others
              ? Block{Branch{substitute(edge.condition, so_far.place), std::move(code), std::move(*others)}}
              : std::move(code);
    }
    return std::move(*others);
  }
  const Axis& coordinate = l.axes[axis].coordinate;
  for (const Segment& segment : segments_of(l.axes[axis], recipe)) {
    TileCase tile = sized(segment.size);
    tile.place.emplace_back(coordinate.name, variable(coordinate.name, segment.tiles));
    Block code = dispatch(l, recipe, axis + 1, tile);
    others = others ? Block{Branch{less(coordinate.index(), segment.tiles.least), std::move(*others),
                                   std::move(code)}}
                    : std::move(code);
  }
  return std::move(*others);
}

Block emit_loops(const NestLowering& l, const Grid& grid, const std::string& item_name) {
  const Tiling& t = l.tiling;
  Block head;
  // A name keeps the formulas of a grid from being multiplied out.
  const auto named = [&](const char* name, const Expr& value, int64_t least, int64_t most) {
    if (!l.nest.is_open()) return value;
    head.emplace_back(Let{l.local(name), value});
    return value->op == Op::kConstant ? value : variable(l.local(name), {least, most});
  };
  const Expr row_tiles = named("$row_tiles", grid.row_tiles, 1, t.row_tiles);
  const Expr column_tiles = named("$column_tiles", grid.column_tiles, 1, t.column_tiles);
  const Expr row_blocks =
      grid.row_blocks == grid.row_tiles ? row_tiles : named("$row_blocks", grid.row_blocks, 1, t.row_tiles);
  const Expr column_blocks = grid.column_blocks == grid.column_tiles
                                 ? column_tiles
                                 : named("$column_blocks", grid.column_blocks, 1, t.column_tiles);
  const Expr item = variable(item_name, {0, (row_blocks * column_blocks)->range.most - 1});
  const Expr row_block =
      named("$row_block", t.rows_outer ? item / column_blocks : item % row_blocks, 0, t.row_tiles - 1);
  const Expr column_block =
      named("$column_block", t.rows_outer ? item % column_blocks : item / row_blocks, 0, t.column_tiles - 1);
  // Blocks differ in size by one tile at most.
  const Expr first_row = named("$first_row", row_block * row_tiles / row_blocks, 0, t.row_tiles - 1);
  const Expr rows = named("$rows", (row_block + 1) * row_tiles / row_blocks - first_row, 1,
                          l.row_in_block().extent.fixed());
  const auto first_column = [&](const Expr& block) { return block * column_tiles / column_blocks; };

  Block tile = coordinates(l, first_row + l.row_in_block().index(), false);
  append(tile, dispatch(l, l.recipe, 0, {}));
  Block panel = l.panel_packing;
  panel.emplace_back(Loop{l.row_in_block().name, 0, rows, std::move(tile)});
  const Axis column{l.local("$column"), t.column_tiles};
  Block body = coordinates(l, column.index(), true);
  if (t.reduce_blocks > 1) {
    body.emplace_back(Loop{l.reduce_block().name, 0, t.reduce_blocks, std::move(panel)});
  } else {
    append(body, std::move(panel));
  }
  head.emplace_back(
      Loop{column.name, first_column(column_block), first_column(column_block + 1), std::move(body)});
  return head;
}

Block lower_work_item(const Nest& nest, const Tiling& tiling, const Grid& grid, const Target& target,
                      Program& program, const std::string& item_name,
                      const std::vector<Stream>& streams = {}) {
  NestLowering lowering{nest, tiling, *tiling.orientation, target, program, streams};
  std::vector<Expr> verified;
  for (const Pass& pass : kPasses) {
    pass.run(lowering);
    std::vector<Expr> exprs = expressions_of(lowering.recipe);
    if (exprs != verified) verify(exprs, program.buffers, variables_of(lowering), pass.name);
    verified = std::move(exprs);
  }
  return emit_loops(lowering, grid, item_name);
}

}  // namespace

void lower_as_kernel(const Nest& nest, const Tiling& tiling, const Target& target, Program& program) {
  const Grid grid = grid_of(nest, tiling);
  const Dim blocks = grid.row_blocks * grid.column_blocks;
  Kernel kernel{.name = nest.name, .work_items = blocks, .setup = nest.result.is_constant()};
  if (nest.is_open()) {
    // A call that is too small to share is one item, which takes all the blocks.
    const Expr is_shared = less(1, grid.shares);
    kernel.work_items = Dim(select(is_shared, blocks, min(blocks, 1)));
    const Expr first = variable(kWorkItem, {0, kernel.work_items.most() - 1});
    const std::string item = nest.name + "/$item";
    kernel.body = {Loop{item, first, first + select(is_shared, 1, blocks),
                        lower_work_item(nest, tiling, grid, target, program, item)}};
  } else {
    kernel.body = lower_work_item(nest, tiling, grid, target, program, kWorkItem);
  }
  program.kernels.push_back(std::move(kernel));
  verify(program.kernels.back(), program.buffers, "emit-loops");
}

Block lower_in_place(const Nest& nest, const Tiling& tiling, const Target& target, Program& program,
                     const std::vector<Stream>& streams) {
  const std::string item = nest.name + "/$item";
  const Grid grid = grid_of(nest, tiling);
  return {Loop{item, 0, grid.row_blocks * grid.column_blocks,
               lower_work_item(nest, tiling, grid, target, program, item, streams)}};
}

}  // namespace autotune
