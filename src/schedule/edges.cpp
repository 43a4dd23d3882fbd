#include "schedule/edges.h"

#include <algorithm>
#include <ranges>

namespace autotune {
namespace {

// Beyond this many, the tiles at one edge share code and test their guards as they run.
constexpr int64_t kMaxEdgeCases = 2;

// The loads whose guard, when false, makes the whole term the reduction's identity.
std::vector<Expr> deciding_loads(const TileRecipe& recipe) {
  std::vector<Expr> loads = parts_of(recipe.body, Op::kLoad);
  std::erase_if(loads, [&](const Expr& load) {
    if (is_true(load->guard())) return true;
    const Expr without = rewrite(recipe.body, Op::kLoad,
                                 [&](const Expr& e) { return e->guard() == load->guard() ? e->fill() : e; });
    return without != identity_of(recipe.reduction, recipe.body->dtype());
  });
  return loads;
}

bool narrow_loop(TileRecipe& recipe, const Expr& condition) {
  if (condition->op != Op::kNonNegative || depends_on(condition, recipe.row) ||
      depends_on(condition, recipe.column))
    return false;
  for (ReduceLoop& loop : recipe.loops | std::views::reverse) {
    if (!depends_on(condition, loop.axis.name)) continue;
    const std::optional<int64_t> factor = slope(condition->args[0], loop.axis.name);
    if (!factor) return false;
    const Expr rest = substitute(condition->args[0], {{loop.axis.name, 0}});
    if (*factor > 0) {
      loop.begin = max(loop.begin, (*factor - 1 - rest) / *factor);
    } else {
      loop.end = min(loop.end, rest / -*factor + 1);
    }
    return true;
  }
  return false;
}

void add_segments(std::vector<Segment>& segments, int64_t first, int64_t end, int64_t size,
                  int64_t most_cases) {
  if (end - first > most_cases) {
    segments.push_back({{first, end - 1}, size});
    return;
  }
  for (int64_t tile = first; tile < end; ++tile) segments.push_back({{tile, tile}, size});
}

}  // namespace

std::vector<Expr> skip_padded_taps(TileRecipe& recipe) {
  std::vector<Expr> ensured;
  if (recipe.loops.empty()) return ensured;
  for (const Expr& load : deciding_loads(recipe)) {
    for (const Expr& condition : conjuncts(load->guard())) {
      if (narrow_loop(recipe, condition)) ensured.push_back(condition);
    }
  }
  return ensured;
}

std::vector<Segment> segments_of(const TiledAxis& axis, const TileRecipe& recipe) {
  const int64_t size = axis.within.extent.fixed();
  const int64_t whole = axis.extent.fixed() / size;
  std::vector<Expr> guards = parts_of(recipe.body, Op::kNonNegative);
  std::ranges::copy(parts_of(recipe.destination, Op::kNonNegative), std::back_inserter(guards));
  std::erase_if(guards, [&](const Expr& guard) { return !depends_on(guard, axis.within.name); });
  const auto holds = [&](const Expr& guard, int64_t tile) {
    return is_true(substitute(guard, {{axis.coordinate.name, tile}}));
  };
  const auto varies_by_tap = [&](const Expr& guard) {
    return std::ranges::any_of(recipe.loops,
                               [&](const ReduceLoop& loop) { return depends_on(guard, loop.axis.name); });
  };

  std::vector<Segment> segments;
  if (whole <= kMaxEdgeCases && std::ranges::any_of(guards, varies_by_tap)) {
    add_segments(segments, 0, whole, size, kMaxEdgeCases);
  } else if (whole > 0) {
    // A guard that stays even in the middle depends on more than this axis.
    std::erase_if(guards, [&](const Expr& guard) { return !holds(guard, whole / 2); });
    const auto is_interior = [&](int64_t tile) {
      return std::ranges::all_of(guards, [&](const Expr& guard) { return holds(guard, tile); });
    };
    int64_t first = 0;
    int64_t end = whole;
    while (!is_interior(first)) ++first;
    while (!is_interior(end - 1)) --end;
    add_segments(segments, 0, first, size, kMaxEdgeCases);
    add_segments(segments, first, end, size, 0);
    add_segments(segments, end, whole, size, kMaxEdgeCases);
  }
  if (const int64_t rest = axis.extent.fixed() % size) segments.push_back({{whole, whole}, rest});
  return segments;
}

}  // namespace autotune
