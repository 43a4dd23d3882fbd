#include "compile/hidden_keys.h"

#include <algorithm>

#include "schedule/nest.h"

namespace autotune::model {
namespace {

// The exponential of minus this is 0 in float32.
constexpr double kHiddenBelow = 200;
// With fewer, the search for them costs more than it can save.
constexpr int64_t kFewestKeys = 96;

Axis& axis_named(std::vector<Axis>& axes, const std::string& name) {
  return *std::ranges::find(axes, name, &Axis::name);
}

Expr seen_keys() { return value_variable("seen_keys", DType::kInt32); }

Block find_last_seen(Compute part, const AttentionProduct& scores, int lanes) {
  Stage& stage = part.stages[0];
  const Axis row = axis_named(stage.spatial, scores.banded->axis.name);
  const Dim& keys = scores.column.extent;
  const Expr element = flat_loads(part, part.at(stage.output, stage.indices));
  const auto score = [&](const Expr& key) {
    return guarded(substitute(element, {{scores.column.name, key}}),
                   all_of({at_least(key, 0), less(key, keys)}));
  };
  const auto is_hidden = [&](const Expr& key) { return less(score(key), score(0) - kHiddenBelow); };

  const Axis piece{"piece", ceil_div(keys, lanes)};
  const Expr key = piece.index() * lanes + lane(lanes);
  const Expr ends = value_variable("seen_ends", DType::kInt32, lanes);
  const Expr none = integer_constant(0, DType::kInt32), all = cast(Expr(keys), DType::kInt32);
  const Expr end = select(any_of({is_hidden(key), at_least(key, keys)}), none, cast(key + 1, DType::kInt32));
  const Block search = {
      Assign{ends, none},
      Loop{row.name, 0, row.extent, {Loop{piece.name, 0, piece.extent, {Assign{ends, max(ends, end)}}}}},
      Assign{seen_keys(), horizontal(Reduction::kMax, ends)}};
  // Most bands with nothing to leave out show it in their last column.
  return {Assign{seen_keys(), none},
          Loop{row.name, 0, row.extent, {Assign{seen_keys(), select(is_hidden(keys - 1), seen_keys(), all)}}},
          Branch{less(seen_keys(), all), search, {}}};
}

Block keep_unless_finite(const Compute& part, const AttentionProduct& mixing, int lanes) {
  const Dim& keys = mixing.term.extent;
  const int64_t width = mixing.column.extent.fixed();
  const Expr value = flat_loads(part, part.stages[0].body->args[1]);
  lanes = static_cast<int>(std::min<int64_t>(lanes, width));
  const Expr sizes = value_variable("hidden_sizes", DType::kFloat32, lanes);
  Block of_key;
  for (int64_t first = 0; first < width; first += lanes) {
    const Expr some = substitute(value, {{mixing.column.name, std::min(first, width - lanes) + lane(lanes)}});
    of_key.emplace_back(Assign{sizes, sizes + call(Function::kAbs, some)});
  }
  const Expr is_finite = less(horizontal(Reduction::kSum, sizes), kInfinity);
  return {Assign{sizes, 0.0}, Let{"first_hidden", to_index(seen_keys(), {0, keys.most()})},
          Loop{mixing.term.name, variable("first_hidden", {0, keys.most()}), keys, std::move(of_key)},
          Assign{seen_keys(), select(is_finite, seen_keys(), cast(Expr(keys), DType::kInt32))}};
}

void shorten(Compute& part, const Axis& shorter) {
  for (Stage& stage : part.stages) {
    stage.change_expressions(
        [&](const Expr& expr) { return substitute(expr, {{shorter.name, shorter.index()}}); });
    for (std::vector<Axis>* axes : {&stage.spatial, &stage.reduce}) {
      if (std::ranges::count(*axes, shorter.name, &Axis::name) > 0) axis_named(*axes, shorter.name) = shorter;
    }
  }
}

}  // namespace

std::optional<HiddenKeys> leave_out_hidden_keys(const Attention& attention, std::vector<Compute>& parts,
                                                int lanes) {
  const auto& [scores, mixing] = attention;
  const Dim& keys = scores.column.extent;
  const Expr& tail = scores.stage().tail;
  const auto varies_by_key = [&](const Expr& part) { return depends_on(part, attention.scores.column.name); };
  const Expr values = flat_loads(mixing.step->compute, mixing.shared);
  if (!varies_by_key(tail) || keys.most() < kFewestKeys || !mixing.column.extent.is_fixed() ||
      slope(values->offset(), mixing.column.name) != 1)
    return std::nullopt;

  // Whole vectors need no masks.
  const int64_t grain = keys.is_fixed() && keys.fixed() % lanes == 0 ? lanes : 1;
  const Range range{grain == 1 ? std::min<int64_t>(keys.least(), 1) : 1, keys.most() / grain};
  HiddenKeys hidden{
      {buffers_for(parts[0]), {{"find hidden keys", 1, find_last_seen(parts[0], scores, lanes)}}},
      {buffers_for(parts[2]), {{"check hidden values", 1, keep_unless_finite(parts[2], mixing, lanes)}}},
      {"keys$", range},
      (to_index(seen_keys(), {std::max<int64_t>(range.least, 0), keys.most()}) + (grain - 1)) / grain};
  const Dim seen = Dim(hidden.size) * grain;
  shorten(parts[1], {parts[1].stages[0].reduce[0].name, seen});
  shorten(parts[2], {mixing.term.name, seen});
  return hidden;
}

}  // namespace autotune::model
