#include "schedule/open_edges.h"

#include <algorithm>

namespace autotune {
namespace {

// A guard that moves evenly along the tile, and the test that it holds all over the tile.
struct EdgeGuard {
  Expr guard;
  Expr everywhere;
  bool is_at_end = false;  // it fails beyond some place, rather than before one
};

TileRecipe with_changed(TileRecipe recipe, Op op, const std::function<Expr(const Expr&)>& change) {
  for (Expr* expr : recipe.expressions()) *expr = rewrite(*expr, op, change);
  return recipe;
}

// Rare tiles are not worth the time that unrolling takes to compile.
TileRecipe rolled_up(TileRecipe recipe) {
  for (ReduceLoop& loop : recipe.loops) loop.unroll = 1;
  return recipe;
}

// Such tiles wait for memory, and so have time for a prefetch in every step.
TileRecipe fetching_most(TileRecipe recipe) {
  if (recipe.lookahead) recipe.lookahead->elements_per_step = recipe.lookahead->most_per_step;
  return recipe;
}

class OpenEdges {
 public:
  OpenEdges(const TiledAxis& axis, const TileRecipe& recipe)
      : axis_(axis),
        recipe_(recipe),
        size_(axis.within.extent.fixed()),
        rest_(axis.extent - axis.coordinate.index() * size_) {
    for (const Expr& expr : {recipe.body, recipe.tail, recipe.destination}) {
      for (const Expr& guard : parts_of(expr, Op::kNonNegative)) add_guard(guard);
    }
    grain_ = size_;
    while (size_ % grain_ != 0 || !axis.extent.is_multiple_of(grain_)) --grain_;
  }

  std::vector<OpenEdge> find() && {
    const Expr is_whole = grain_ == size_ ? Expr::boolean(true) : at_least(rest_, size_);
    if (recipe_.lookahead && guards_.empty() &&
        recipe_.lookahead->most_per_step > recipe_.lookahead->elements_per_step)
      add(all_of({is_whole, recipe_.lookahead->has_few_rows}), size_, fetching_most(rolled_up(recipe_)));
    add_assuming(is_whole, recipe_, [](const EdgeGuard&) { return true; });
    if (std::ranges::count(guards_, false, &EdgeGuard::is_at_end) > 0) {
      TileRecipe first = with_changed(recipe_, Op::kNonNegative, [&](const Expr& guard) {
        const EdgeGuard* known = edge_guard(guard);
        return known != nullptr && !known->is_at_end ? substitute(guard, {{axis_.coordinate.name, 0}})
                                                     : guard;
      });
      add_assuming(all_of({is_whole, less(axis_.coordinate.index(), 1)}), first,
                   [](const EdgeGuard& guard) { return guard.is_at_end; });
    }
    if (!guards_.empty()) {
      add(equal(rest_, size_), size_, ending_after(size_));
      add(is_whole, size_, rolled_up(recipe_));
    }
    add_short_tiles();
    return std::move(edges_);
  }

 private:
  void add_guard(const Expr& guard) {
    const int64_t along = slope(guard->args[0], axis_.within.name).value_or(0);
    if (along == 0 || edge_guard(guard) != nullptr || !parts_of(guard, Op::kLoad).empty()) return;
    Expr least = guard->args[0];
    for (const Expr& variable : parts_of(guard, Op::kVariable)) {
      if (!is_within_tile(variable->name)) continue;
      const std::optional<int64_t> step = slope(least, variable->name);
      if (!step) return;
      const Expr last = variable->last ? variable->last : variable->range.most;
      least = substitute(least, {{variable->name, *step > 0 ? variable->range.least : last}});
    }
    if (const Expr everywhere = at_least(least, 0); !is_false(everywhere))
      guards_.push_back({guard, everywhere, along < 0});
  }

  bool is_within_tile(const std::string& name) const {
    return name == recipe_.row || name == recipe_.column || name == reduced()->name ||
           (recipe_.across_lanes && name == recipe_.across_lanes->name) ||
           std::ranges::count(recipe_.unrolled, name, &Axis::name) > 0 ||
           std::ranges::any_of(recipe_.loops, [&](const ReduceLoop& loop) { return loop.axis.name == name; });
  }

  const EdgeGuard* edge_guard(const Expr& guard) const {
    const auto found = std::ranges::find(guards_, guard, &EdgeGuard::guard);
    return found == guards_.end() ? nullptr : &*found;
  }

  void add(const Expr& condition, int64_t size, TileRecipe recipe, Block definitions = {}) {
    if (!is_false(condition) && (edges_.empty() || !is_true(edges_.back().condition)))
      edges_.push_back({condition, std::move(definitions), size, std::move(recipe)});
  }

  void add_assuming(const Expr& condition, const TileRecipe& recipe, const auto& is_assumed) {
    std::vector<Expr> conditions = {condition};
    for (const EdgeGuard& guard : guards_) {
      if (is_assumed(guard)) conditions.push_back(guard.everywhere);
    }
    add(all_of(conditions), size_, with_changed(recipe, Op::kNonNegative, [&](const Expr& guard) {
          const EdgeGuard* known = edge_guard(guard);
          return known != nullptr && is_assumed(*known) ? Expr::boolean(true) : guard;
        }));
  }

  // Of a merged axis, a guard may see only an inner part, and so be the same in every tile.
  bool follows_axis(const Expr& guard) const {
    const Expr& index = guard->args[0];
    return axis_.coordinate.extent.most() == 1 ||
           slope(index, axis_.coordinate.name) == slope(index, axis_.within.name).value() * size_;
  }

  // Counted from the axis's end, the guards there no longer depend on its extent.
  TileRecipe ending_after(int64_t places) const {
    const Expr position = axis_.extent - places + axis_.within.index();
    return with_changed(recipe_, Op::kNonNegative, [&](const Expr& guard) {
      const EdgeGuard* known = edge_guard(guard);
      if (known == nullptr || !known->is_at_end || !follows_axis(guard)) return guard;
      return substitute(guard, {{axis_.coordinate.name, 0}, {axis_.within.name, position}});
    });
  }

  // Where a missing row would waste a whole reduction, each count of rows has its own code.
  void add_short_tiles() {
    if (grain_ == size_) return;
    const bool is_row = axis_.within.name == recipe_.row;
    const bool reduces = !recipe_.loops.empty() || recipe_.across_lanes;
    if (is_row ? reduces : grain_ % recipe_.lanes == 0) {
      for (int64_t places = grain_; places < size_; places += grain_) {
        add(at_least(places, rest_), places,
            guards_.empty() ? fetching_most(rolled_up(recipe_)) : ending_after(places));
      }
      return;
    }
    for (int64_t before = 0; before < size_;) {
      const int64_t places = is_row ? size_ : std::clamp<int64_t>(2 * before, recipe_.lanes, size_);
      add_masked({before + 1, places});
      before = places;
    }
  }

  void add_masked(Range left) {
    const std::string name = axis_.coordinate.name + ":rest";
    const Expr is_inside = less(axis_.within.index(), variable(name, left));
    add(at_least(left.most, rest_), left.most,
        with_changed(rolled_up(recipe_), Op::kLoad,
                     [&](const Expr& load) {
                       return depends_on(load->offset(), axis_.within.name) ? guarded(load, is_inside) : load;
                     }),
        {Let{name, rest_}});
  }

  const TiledAxis& axis_;
  const TileRecipe& recipe_;
  int64_t size_;
  Expr rest_;          // from the tile's start to the axis's end
  int64_t grain_ = 1;  // divides that and the tile's size
  std::vector<EdgeGuard> guards_;
  std::vector<OpenEdge> edges_;
};

}  // namespace

std::vector<OpenEdge> open_edges_of(const TiledAxis& axis, const TileRecipe& recipe) {
  return OpenEdges(axis, recipe).find();
}

}  // namespace autotune
