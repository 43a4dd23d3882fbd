#include "schedule/matrix_tile.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/error.h"

namespace autotune {
namespace {

// If these words lie one after another in memory.
std::optional<Expr> as_one_load(const std::vector<Expr>& words) {
  const Expr& first = words[0];
  if (first->op != Op::kLoad) return std::nullopt;
  const auto further = [&](const Expr& by) {
    return with_args(first, {first->guard(), first->fill(), first->offset() + by});
  };
  // An offset counts either words or bytes.
  for (const int64_t gap : {1, size_of(DType::kWord)}) {
    size_t count = 1;
    while (count < words.size() && words[count] == further(gap * static_cast<int64_t>(count))) ++count;
    if (count == words.size()) return further(lane(static_cast<int>(count)) * gap);
  }
  return std::nullopt;
}

// Of four scalar words.
Expr matrix_of_words(const std::vector<Expr>& words) {
  const auto half = [&](size_t at) {
    return as_one_load({words[at], words[at + 1]})
        .value_or(shuffle(words[at], words[at + 1], {0, kSecondVector}));
  };
  return as_one_load(words).value_or(shuffle(half(0), half(2), {0, 1, kSecondVector, kSecondVector + 1}));
}

// Of two lanes of the vectors of a step's two words. Packing has put those side by side.
Expr matrix_of_lanes(const Expr& first, const Expr& second, int a, int b) {
  if (!as_one_load({at_lane(first, a), at_lane(second, a)}))
    return shuffle(first, second, {a, kSecondVector + a, b, kSecondVector + b});
  return matrix_of_words({at_lane(first, a), at_lane(second, a), at_lane(first, b), at_lane(second, b)});
}

}  // namespace

bool is_matrix_step(const Expr& body) {
  return body->op == Op::kDot && body->args.size() == 4 && instruction_of(body).is_matrix;
}

std::optional<MatrixTile> MatrixTile::of(const Expr& body, const std::string& row, const std::string& column,
                                         std::vector<Cell> cells) {
  const auto follows = [&](size_t side, const std::string& axis) {
    return depends_on(body->args[side], axis) || depends_on(body->args[side + 2], axis);
  };
  for (const size_t side : {0, 1}) {
    if (!follows(side, column) && !follows(1 - side, row))
      return MatrixTile(instruction_of(body), side, std::move(cells));
  }
  return std::nullopt;
}

MatrixTile::MatrixTile(const DotInstruction& instruction, size_t row_side, std::vector<Cell> cells)
    : instruction_(&instruction), row_side_(row_side), cells_(std::move(cells)) {
  for (size_t upper = 0; upper < cells_.size(); ++upper) {
    const Cell& cell = cells_[upper];
    if (cell.row % 2 != 0) continue;
    const auto below = std::ranges::find_if(
        cells_, [&](const Cell& other) { return other.row == cell.row + 1 && other.column == cell.column; });
    const size_t lower = below != cells_.end() ? below - cells_.begin() : upper;
    for (int first = 0; first < cell.accumulator->lanes; first += 2) {
      const std::string name = cell.accumulator->name + "_square" + std::to_string(first);
      squares_.push_back({upper, lower, first, value_variable(name, instruction.sum(), 4)});
    }
  }
  // The longer side goes outermost, so that only the other's operands wait in registers.
  const auto column_of = [&](const Square& square) {
    return cells_[square.upper].column + square.first_lane;
  };
  const auto row_of = [&](const Square& square) { return cells_[square.upper].row; };
  const bool is_wide = column_of(squares_.back()) >= row_of(squares_.back());
  std::ranges::sort(squares_, {}, [&](const Square& square) {
    return is_wide ? std::pair(column_of(square), row_of(square))
                   : std::pair(row_of(square), column_of(square));
  });
}

int MatrixTile::lane_of(const Square& square, int column) const {
  return std::min(square.first_lane + column, cells_[square.upper].accumulator->lanes - 1);
}

Block MatrixTile::update(const std::vector<Expr>& terms) const {
  Block block;
  for (const Square& square : squares_) {
    // A row on padding has no term.
    std::vector<Expr> of_rows;
    Expr of_columns;
    for (const Expr& term : {terms[square.upper], terms[square.lower]}) {
      const bool is_there = !is_structural_zero(term);
      expect(!is_there || is_matrix_step(term), "a step has lost one of its two words");
      for (const size_t pair : {0, 2})
        of_rows.push_back(is_there ? term->args[pair + row_side_] : integer_constant(0, DType::kWord));
      if (!is_there) continue;
      of_columns = matrix_of_lanes(term->args[1 - row_side_], term->args[3 - row_side_], lane_of(square, 0),
                                   lane_of(square, 1));
    }
    if (!of_columns) continue;
    const Expr rows = matrix_of_words(of_rows);
    const Expr product = row_side_ == 0 ? matrix_product(*instruction_, rows, of_columns)
                                        : matrix_product(*instruction_, of_columns, rows);
    block.emplace_back(Assign{square.accumulator, square.accumulator + product});
  }
  return block;
}

Block MatrixTile::around(Block loops) const {
  Block block;
  for (const Square& square : squares_) {
    std::vector<int64_t> picks(4);
    for (const int column : {0, 1}) {
      picks[place_of(0, column)] = lane_of(square, column);
      picks[place_of(1, column)] = kSecondVector + lane_of(square, column);
    }
    block.emplace_back(Assign{square.accumulator, shuffle(cells_[square.upper].accumulator,
                                                          cells_[square.lower].accumulator, picks)});
  }
  append(block, std::move(loops));
  for (size_t i = 0; i < cells_.size(); ++i) {
    std::vector<Expr> holders;
    for (const Square& square : squares_) {
      if (square.upper == i || square.lower == i) holders.push_back(square.accumulator);
    }
    std::vector<int64_t> picks;
    for (int column = 0; column < cells_[i].accumulator->lanes; ++column)
      picks.push_back(column / 2 * kSecondVector + place_of(static_cast<int>(cells_[i].row % 2), column % 2));
    block.emplace_back(Assign{cells_[i].accumulator, shuffle(holders.front(), holders.back(), picks)});
  }
  return block;
}

}  // namespace autotune
