#include "schedule/register_tile.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "schedule/joined_dots.h"
#include "schedule/matrix_tile.h"
#include "schedule/nest.h"
#include "schedule/partial_stores.h"
#include "schedule/shuffles.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// A longer axis keeps its guards, rather than being cut wherever one of them changes.
constexpr int64_t kMaxCutExtent = 16;
constexpr size_t kLargeTile = 10;

Expr any_lane_of(const std::vector<Expr>& conditions) {
  std::map<int, std::vector<Expr>> by_width;
  for (const Expr& condition : conditions) by_width[condition->lanes].push_back(condition);
  std::vector<Expr> anywhere;
  for (const auto& [width, alike] : by_width)
    anywhere.push_back(less(0, horizontal(Reduction::kMax, cast(any_of(alike), DType::kInt32))));
  return any_of(anywhere);
}

// Whether the least supply, which is a scalar, is less than each demand.
std::vector<Expr> shortfalls(const std::vector<Expr>& supplies, std::vector<Expr> demands) {
  Expr least = supplies.front();
  for (auto supply = supplies.begin(); supply != supplies.end(); ++supply) {
    if (std::find(supplies.begin(), supply, *supply) == supply && *supply != least)
      least = select(less(*supply, least), *supply, least);
  }
  for (Expr& demand : demands) demand = less(least, demand);
  return demands;
}

class TileEmitter {
 public:
  TileEmitter(const TileRecipe& recipe, const TileCase& tile)
      : recipe_(recipe), tile_(tile), tail_(placed(recipe.tail)), destination_(placed(recipe.destination)) {
    make_cells();
  }

  Block emit() {
    if (recipe_.loops.empty() && !recipe_.across_lanes) return finish(start_.terms);
    std::vector<Expr> totals = accumulators();
    if (recipe_.sum_blocks) std::ranges::transform(totals, totals.begin(), total_beside);
    Block loops = recipe_.shortcut ? with_shortcut(totals) : sum_of(start_);
    Block block = start(totals);
    if (recipe_.result_line > 0) prefetch_result(block);
    const Expr is_used = uses_some_total();
    append(block, is_true(is_used) ? std::move(loops) : Block{Branch{is_used, std::move(loops), {}}});
    if (!recipe_.carry) {
      append(block, finish(totals));
      return block;
    }
    Block saved;
    for (const auto& [variable, offset] : carried(totals))
      saved.emplace_back(Store{recipe_.carry->buffer, offset, variable});
    block.emplace_back(Branch{recipe_.carry->is_last_block, finish(totals), std::move(saved)});
    return block;
  }

 private:
  // One vector of the tile.
  struct Cell {
    int64_t row = 0;
    int64_t column = 0;  // of its first lane
    int lanes = 1;
    Bindings point;
    Expr accumulator;
  };

  // What a step of the reduction does, with the outer loops' variables filled in.
  struct ReduceStep {
    std::vector<Expr> terms;  // by cell; where a step adds several, each in turn for all the cells
    std::vector<Expr> lookaheads;
    Expr may_join = 0;

    ReduceStep at(const std::string& axis, const Expr& value) const {
      ReduceStep step{.may_join = substitute(may_join, {{axis, value}})};
      for (const Expr& offset : lookaheads) step.lookaheads.push_back(substitute(offset, {{axis, value}}));
      for (const Expr& term : terms) step.terms.push_back(substitute(term, {{axis, value}}));
      return step;
    }
  };

  Expr placed(const Expr& expr) const { return substitute(expr, tile_.place); }

  // The first lane and the width of each vector of a row. A reduction across lanes keeps its last,
  // short vector apart, as that has another width.
  std::vector<std::pair<int64_t, int>> pieces() const {
    const Dim along = recipe_.across_lanes ? recipe_.across_lanes->extent : tile_.columns;
    const int64_t extent = along.is_fixed() ? along.fixed() : recipe_.vectors * recipe_.lanes;
    std::vector<std::pair<int64_t, int>> pieces;
    for (int64_t v = 0; v < std::min(extent / recipe_.lanes, recipe_.vectors); ++v)
      pieces.emplace_back(v * recipe_.lanes, recipe_.lanes);
    if (const int rest = static_cast<int>(extent % recipe_.lanes)) pieces.emplace_back(extent - rest, rest);
    return pieces;
  }

  void make_cells() {
    const Expr body = placed(recipe_.body);
    const auto row_pieces = pieces();
    for (int64_t u = 0; u < volume(recipe_.unrolled).fixed(); ++u) {
      for (int64_t row = 0; row < tile_.rows; ++row) {
        for (const auto& [column, lanes] : row_pieces) {
          Cell cell{row, column, lanes, {{recipe_.row, row}, {recipe_.column, column + lane(lanes)}}};
          const std::vector<Expr> within = delinearize(u, recipe_.unrolled);
          for (size_t i = 0; i < within.size(); ++i)
            cell.point.emplace_back(recipe_.unrolled[i].name, within[i]);
          cell.accumulator = value_variable(recipe_.name + "/sum" + std::to_string(cells_.size()),
                                            recipe_.body->dtype(), lanes);
          cells_.push_back(std::move(cell));
        }
      }
    }
    // The longer side goes outermost: its operands are then used up at once, and need one register.
    is_by_column_ = tile_.rows > 1 && std::ssize(row_pieces) > tile_.rows;
    if (is_by_column_) std::ranges::stable_sort(cells_, {}, &Cell::column);
    for (const Cell& cell : cells_) start_.terms.push_back(substitute(body, cell.point));
    if (recipe_.lookahead) lookaheads_.push_back(*recipe_.lookahead);
    for (const Lookahead& each : lookaheads_) start_.lookaheads.push_back(placed(each.offset));
    for (size_t i = 0; i < row_pieces.size() && recipe_.may_join; ++i) {
      const Expr proof = substitute(placed(recipe_.may_join), {{recipe_.column, row_pieces[i].first}});
      start_.may_join = i == 0 ? proof : bitwise(Op::kBitAnd, start_.may_join, proof);
    }
    if (!is_matrix_step(body) || recipe_.across_lanes || !recipe_.unrolled.empty()) return;
    std::vector<MatrixTile::Cell> cells;
    for (const Cell& cell : cells_) cells.push_back({cell.row, cell.column, cell.accumulator});
    matrices_ = MatrixTile::of(body, recipe_.row, recipe_.column, std::move(cells));
  }

  std::vector<Expr> accumulators() const {
    std::vector<Expr> all;
    for (const Cell& cell : cells_) all.push_back(cell.accumulator);
    return all;
  }

  Block sum_of(const ReduceStep& step) {
    Block loops = reduce(0, step);
    if (matrices_) loops = matrices_->around(std::move(loops));
    return recipe_.sum_blocks ? add_to_totals(std::move(loops), accumulators(), *recipe_.sum_blocks) : loops;
  }

  Block with_shortcut(const std::vector<Expr>& totals) {
    const auto at_cells = [&](const std::vector<Expr>& exprs) {
      std::vector<Expr> values;
      for (const Expr& expr : exprs) {
        for (const Cell& cell : cells_) values.push_back(substitute(placed(expr), cell.point));
      }
      return values;
    };
    const Shortcut& shortcut = *recipe_.shortcut;
    Block quick = sum_of({at_cells(summands_of(shortcut.body)), start_.lookaheads});
    const std::vector<Expr> corrections = at_cells({shortcut.correction});
    Block corrected;
    for (size_t i = 0; i < cells_.size(); ++i)
      corrected.emplace_back(Assign{totals[i], totals[i] + corrections[i]});
    append(quick, recipe_.carry ? Block{Branch{recipe_.carry->is_last_block, corrected, {}}} : corrected);
    is_rolled_up_ = true;
    return {Branch{any_lane_of(shortfalls(at_cells({shortcut.supply}), at_cells({shortcut.demand}))),
                   sum_of({at_cells(summands_of(recipe_.body)), start_.lookaheads}), std::move(quick)}};
  }

  // Each variable that waits between two blocks of the reduction, and where.
  std::vector<std::pair<Expr, Expr>> carried(const std::vector<Expr>& totals) const {
    std::vector<std::pair<Expr, Expr>> places;
    for (size_t i = 0; i < cells_.size(); ++i) {
      const Expr offset =
          recipe_.carry->offset + static_cast<int64_t>(i) * recipe_.lanes + lane(cells_[i].lanes);
      places.emplace_back(totals[i], offset);
      if (recipe_.carry->compensations > 0)
        places.emplace_back(cells_[i].accumulator, offset + recipe_.carry->compensations);
    }
    return places;
  }

  Block start(const std::vector<Expr>& totals) const {
    const Expr identity = identity_of(recipe_.reduction, recipe_.body->dtype());
    const Expr first = placed(recipe_.start);
    Block block;
    Block fresh;
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (recipe_.sum_blocks) block.emplace_back(Assign{cells_[i].accumulator, identity});
      fresh.emplace_back(Assign{totals[i], substitute(first, cells_[i].point)});
    }
    if (!recipe_.carry) {
      append(block, std::move(fresh));
      return block;
    }
    Block resumed;
    for (const auto& [variable, offset] : carried(totals))
      resumed.emplace_back(
          Assign{variable, buffer_element(recipe_.carry->buffer, offset, variable->dtype())});
    block.emplace_back(Branch{recipe_.carry->is_first_block, std::move(fresh), std::move(resumed)});
    return block;
  }

  // Stretches of the axis over which the same rows fall on padding. In each, the guards fold away.
  static std::vector<Range> runs_of(const ReduceLoop& loop, const ReduceStep& step) {
    const int64_t extent = loop.axis.extent.most();
    if (!loop.axis.extent.is_fixed() || (loop.unroll < extent && extent > kMaxCutExtent))
      return {{0, extent - 1}};
    std::vector<Expr> guards;
    for (const Expr& term : step.terms)
      std::ranges::copy(parts_of(term, Op::kNonNegative), std::back_inserter(guards));
    std::erase_if(guards, [&](const Expr& guard) { return !depends_on(guard, loop.axis.name); });
    std::vector<Range> runs;
    std::vector<int> previous;
    for (int64_t value = 0; value < extent; ++value) {
      std::vector<int> outcomes;
      for (const Expr& guard : guards) {
        const Expr there = substitute(guard, {{loop.axis.name, value}});
        outcomes.push_back(is_true(there) ? 1 : is_false(there) ? -1 : 0);
      }
      if (value == 0 || loop.unroll == extent || outcomes != previous) runs.push_back({value, value});
      runs.back().most = value;
      previous = std::move(outcomes);
    }
    return runs;
  }

  Block reduce(size_t level, const ReduceStep& step) {
    if (level == recipe_.loops.size()) return recipe_.across_lanes ? reduce_across_lanes(step) : update(step);
    ReduceLoop loop = recipe_.loops[level];
    if (is_rolled_up_) loop.unroll = 1;
    const int64_t factor = loop.unroll == loop.axis.extent ? 1 : loop.unroll;
    Block block;
    for (const Range& run : runs_of(loop, step)) {
      const Expr begin = max(substitute(placed(loop.begin), outer_), run.least);
      const Expr end = min(substitute(placed(loop.end), outer_), run.most + 1);
      append(block, rounds(level, step, run, {begin / factor, end / factor}, factor));
      if (factor > 1 && !loop.axis.extent.is_fixed())
        append(block, rounds(level, step, run, {end / factor * factor, end}, 1));
    }
    if (recipe_.sliding && !matrices_ && loop.unroll == loop.axis.extent) order_by_window(block);
    return block;
  }

  // A loop within the run, with `factor` steps in each round.
  Block rounds(size_t level, const ReduceStep& step, const Range& run, const std::pair<Expr, Expr>& bounds,
               int64_t factor) {
    const auto& [begin, end] = bounds;
    if (is_false(less(begin, end))) return {};
    const std::string& name = recipe_.loops[level].axis.name;
    const bool once = run.least / factor == run.most / factor && is_true(less(begin, end));
    if (!once) steps_in_round_ = 0;
    Block body;
    for (int64_t i = 0; i < factor; ++i) {
      outer_.emplace_back(name, variable(name, {run.least / factor, run.most / factor}) * factor + i);
      append(body, reduce(level + 1, step.at(name, outer_.back().second)));
      outer_.pop_back();
    }
    return once || body.empty() ? body : Block{Loop{name, begin, end, std::move(body)}};
  }

  // Tap by tap, every loaded vector would wait in a register for the next tap. In the order of memory
  // each is used up at once.
  void order_by_window(Block& block) const {
    std::vector<std::pair<std::pair<int64_t, int64_t>, Statement>> keyed;
    for (const Statement& statement : block) {
      if (std::holds_alternative<Loop>(statement) || std::holds_alternative<Branch>(statement)) return;
      auto& [column, position] = keyed.emplace_back(std::pair(-1, 0), statement).first;
      const auto* update = std::get_if<Assign>(&statement);
      if (update == nullptr) continue;
      column = std::ranges::find(cells_, update->accumulator, &Cell::accumulator)->column;
      for (const Expr& load : parts_of(update->value, Op::kLoad)) {
        if (load->tensor() == recipe_.sliding) position = load->offset()->range.least;
      }
    }
    std::ranges::stable_sort(keyed, {}, [](const auto& entry) { return entry.first; });
    for (size_t i = 0; i < block.size(); ++i) block[i] = std::move(keyed[i].second);
  }

  void add_update(Block& block, size_t cell, const Expr& term) const {
    const Expr& accumulator = cells_[cell].accumulator;
    const Expr updated = combine(recipe_.reduction, accumulator, term);
    if (updated != accumulator) block.emplace_back(Assign{accumulator, updated});
  }

  Block update(const ReduceStep& step) {
    Block block;
    for (size_t i = 0; i < lookaheads_.size(); ++i) {
      // One prefetch for each line that this round of the loop enters.
      const Lookahead& ahead = lookaheads_[i];
      const int64_t first = steps_in_round_ * ahead.elements_per_step;
      for (int64_t at = round_up(first, ahead.elements_per_line); at < first + ahead.elements_per_step;
           at += ahead.elements_per_line)
        block.emplace_back(Prefetch{ahead.buffer, step.lookaheads[i] + (at - first)});
    }
    ++steps_in_round_;
    append(block, matrices_          ? matrices_->update(step.terms)
                  : recipe_.may_join ? joined_updates(step)
                                     : updates(step.terms));
    return block;
  }

  // The long way takes one word after the other, and so needs no more registers than the short one.
  Block joined_updates(const ReduceStep& step) const {
    std::vector<Expr> joined;
    std::array<std::vector<Expr>, 2> apart;
    for (const Expr& term : step.terms) {
      joined.push_back(joined_dots(term));
      apart[0].push_back(is_joinable(term) ? term->args[0] : term);
      apart[1].push_back(is_joinable(term) ? term->args[1] : structural_zero(term->dtype()));
    }
    Block long_way = updates(apart[0]);
    long_way.emplace_back(Barrier{});
    append(long_way, updates(apart[1]));
    return {Branch{cast(step.may_join, DType::kBool), updates(joined), std::move(long_way)}};
  }

  Block updates(const std::vector<Expr>& terms) const {
    Block block;
    for (size_t i = 0; i < terms.size(); ++i) {
      const size_t cell = i % cells_.size();
      // LLVM would load four neighbouring vectors at once, for which a full tile has no registers.
      if (cells_.size() >= kLargeTile && i > 0 && (is_by_column_ ? cells_[cell].row == 0 : cell == 0))
        block.emplace_back(Barrier{});
      add_update(block, cell, terms[i]);
    }
    return block;
  }

  Block reduce_across_lanes(const ReduceStep& step) const {
    const Axis& axis = *recipe_.across_lanes;
    const int64_t width = recipe_.vectors * recipe_.lanes;
    if (!axis.extent.is_fixed()) return reduce_across_open_lanes(step);
    const Axis rounds{axis.name, axis.extent / width};
    Block looped;
    Block rest;
    for (size_t i = 0; i < cells_.size(); ++i) {
      const Cell& cell = cells_[i];
      const auto from = [&](const Expr& first) {
        return substitute(step.terms[i], {{axis.name, first + cell.column + lane(cell.lanes)}});
      };
      const int64_t done = cell.lanes == recipe_.lanes ? rounds.extent.fixed() * width : 0;
      if (done > 0) add_update(looped, i, from(rounds.index() * width));
      if (done + cell.column + cell.lanes <= axis.extent) add_update(rest, i, from(done));
    }
    Block block;
    if (!looped.empty()) block.emplace_back(Loop{axis.name, 0, rounds.extent, std::move(looped)});
    append(block, std::move(rest));
    return block;
  }

  // Whole rounds, then single vectors, then the lanes that are left. The last two use each row's first cell.
  Block reduce_across_open_lanes(const ReduceStep& step) const {
    const Axis& axis = *recipe_.across_lanes;
    const int lanes = recipe_.lanes;
    const Axis rounds{axis.name, axis.extent / (recipe_.vectors * lanes)};
    const Axis vectors{axis.name, axis.extent / lanes};
    const Expr is_inside = less(lane(lanes), axis.extent % lanes);
    const Expr identity = identity_of(recipe_.reduction, recipe_.body->dtype());
    Block round;
    Block single;
    Block rest;
    for (size_t i = 0; i < cells_.size(); ++i) {
      const auto from = [&](const Expr& term, const Expr& first) {
        return substitute(term, {{axis.name, first + lane(lanes)}});
      };
      add_update(round, i, from(step.terms[i], rounds.index() * recipe_.vectors * lanes + cells_[i].column));
      if (cells_[i].column > 0) continue;
      add_update(single, i, from(step.terms[i], vectors.index() * lanes));
      const Expr masked = rewrite(step.terms[i], Op::kLoad, [&](const Expr& load) {
        return depends_on(load->offset(), axis.name) ? guarded(load, is_inside) : load;
      });
      if (!is_structural_zero(masked))
        add_update(rest, i, select(is_inside, from(masked, vectors.extent * lanes), identity));
    }
    Block block;
    if (rounds.extent != 0) block.emplace_back(Loop{axis.name, 0, rounds.extent, std::move(round)});
    if (rounds.extent * recipe_.vectors != vectors.extent)
      block.emplace_back(Loop{axis.name, rounds.extent * recipe_.vectors, vectors.extent, std::move(single)});
    if (!is_false(is_inside)) block.emplace_back(Branch{less(0, axis.extent % lanes), std::move(rest), {}});
    return block;
  }

  // A tail may put something else in place of a total, as a causal mask does in half of attention's tiles.
  Expr uses_some_total() const {
    const auto reads_total = [](const Expr& part) { return depends_on(part, reduced()->name); };
    if (tail_->op != Op::kSelect || reads_total(tail_->args[0]) || reads_total(tail_->args[2]) ||
        recipe_.across_lanes || recipe_.transposed)
      return Expr::boolean(true);
    std::vector<Expr> kept;
    for (const Cell& cell : cells_) kept.push_back(substitute(tail_->args[0], cell.point));
    return any_lane_of(kept);
  }

  void prefetch_result(Block& block) const {
    for (const Cell& cell : cells_) {
      const Expr destination = substitute(destination_, cell.point);
      if (destination->op == Op::kLoad && cell.column % recipe_.result_line == 0)
        block.emplace_back(Prefetch{destination->tensor(), at_lane(destination->offset(), cell.lanes - 1)});
    }
  }

  void add_store(Block& block, const Bindings& point, const Expr& total) const {
    const Expr destination = substitute(destination_, point);
    if (destination->op != Op::kLoad) return;  // out of range for certain
    Bindings with_total = point;
    with_total.emplace_back(reduced()->name, total);
    block.emplace_back(Store{destination->tensor(), destination->offset(), substitute(tail_, with_total),
                             destination->guard()});
  }

  Block finish(const std::vector<Expr>& totals) const {
    if (recipe_.across_lanes) return finish_across_lanes(totals);
    if (recipe_.transposed && tile_.rows > 1) return finish_transposed(totals);
    std::vector<size_t> order(cells_.size());
    std::iota(order.begin(), order.end(), 0);
    // What the rows share stays in registers until its last use. Two such operands for every column, as a
    // batch normalisation has, would push an accumulator out of its own, so the columns then end one by one.
    const auto is_shared = [&](const Expr& load) { return !depends_on(load, recipe_.row); };
    if (!is_by_column_ && cells_.size() >= kLargeTile &&
        std::ranges::count_if(parts_of(tail_, Op::kLoad), is_shared) > 1)
      std::ranges::stable_sort(order, {}, [&](size_t i) { return cells_[i].column; });
    Block block;
    for (const size_t i : order) add_store(block, cells_[i].point, totals[i]);
    std::vector<Expr> values;
    for (const Statement& store : block) values.push_back(std::get<Store>(store).value);
    if (!recipe_.loops.empty()) values = with_functions_together(std::move(values));
    for (size_t i = 0; i < block.size(); ++i) std::get<Store>(block[i]).value = values[i];
    return join_partial_stores(std::move(block), destination_->dtype());
  }

  Block finish_across_lanes(const std::vector<Expr>& totals) const {
    std::vector<Expr> wholes(tile_.rows, identity_of(recipe_.reduction, recipe_.body->dtype()));
    std::vector<Expr> rests = wholes;
    for (size_t i = 0; i < cells_.size(); ++i) {
      Expr& sum = (cells_[i].lanes == recipe_.lanes ? wholes : rests)[cells_[i].row];
      sum = combine(recipe_.reduction, sum, totals[i]);
    }
    Block block;
    const auto is_plain = [](const Expr& e) { return e->op == Op::kConstant; };
    if (tile_.rows == recipe_.lanes && wholes[0]->lanes > 1 && std::ranges::all_of(rests, is_plain) &&
        tail_ == reduced() && recipe_.body->type == DType::kFloat32 &&
        slope(destination_->offset(), recipe_.row) == 1) {
      add_store(block, {{recipe_.row, lane(recipe_.lanes)}}, reduced_together(recipe_.reduction, wholes));
      return block;
    }
    for (int64_t row = 0; row < tile_.rows; ++row) {
      add_store(block, {{recipe_.row, row}},
                combine(recipe_.reduction, horizontal(recipe_.reduction, wholes[row]),
                        horizontal(recipe_.reduction, rests[row])));
    }
    return block;
  }

  Block finish_transposed(const std::vector<Expr>& totals) const {
    Block block;
    for (const auto& [column, lanes] : pieces()) {
      for (int64_t first_row = 0; first_row < tile_.rows; first_row += recipe_.lanes) {
        std::vector<Expr> rows;
        for (size_t i = 0; i < cells_.size(); ++i) {
          const Cell& cell = cells_[i];
          if (cell.column == column && cell.row >= first_row && cell.row < first_row + recipe_.lanes)
            rows.push_back(totals[i]);
        }
        const Expr along_rows = first_row + lane(static_cast<int>(rows.size()));
        const std::vector<Expr> turned = transpose(rows, lanes, recipe_.lanes);
        for (int i = 0; i < lanes; ++i)
          add_store(block, {{recipe_.row, along_rows}, {recipe_.column, column + i}}, turned[i]);
      }
    }
    return block;
  }

  const TileRecipe& recipe_;
  const TileCase& tile_;
  Expr tail_;
  Expr destination_;
  std::vector<Lookahead> lookaheads_ = recipe_.streams;
  std::vector<Cell> cells_;
  bool is_by_column_ = false;
  bool is_rolled_up_ = false;  // the loops at hand seldom run
  std::optional<MatrixTile> matrices_;
  ReduceStep start_;
  Bindings outer_;  // the reduce axes entered so far
  int64_t steps_in_round_ = 0;
};

}  // namespace

std::vector<Expr*> TileRecipe::expressions() {
  std::vector<Expr*> all = {&start, &body, &tail, &destination};
  if (shortcut) std::ranges::copy(shortcut->expressions(), std::back_inserter(all));
  return all;
}

void TileRecipe::change_operands(const std::function<Expr(const Expr&)>& change) {
  body = rewrite(body, Op::kLoad, change);
  if (shortcut) shortcut->body = rewrite(shortcut->body, Op::kLoad, change);
}

Block emit_tile(const TileRecipe& recipe, const TileCase& tile) { return TileEmitter(recipe, tile).emit(); }

}  // namespace autotune
