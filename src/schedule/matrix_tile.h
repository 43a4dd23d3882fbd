// Register tiles for the dot instructions that multiply matrices (DotInstruction::is_matrix).
//
// A step of the reduction takes two words of each operand. Within the loops, a register then holds the sums
// of two rows by two columns. They are shuffled so before the loops and back after them, and the rest of the
// tile's code knows nothing of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/dot.h"
#include "ir/program.h"

namespace autotune {

// Whether it is the body of a stage that `in_pairs_of_words` made for such an instruction.
bool is_matrix_step(const Expr& body);

class MatrixTile {
 public:
  // One vector of the tile. It has four lanes at most.
  struct Cell {
    int64_t row = 0;
    int64_t column = 0;
    Expr accumulator;
  };

  // The body is such a step. Nothing unless one operand follows only the rows, and the other only the
  // columns.
  static std::optional<MatrixTile> of(const Expr& body, const std::string& row, const std::string& column,
                                      std::vector<Cell> cells);

  // From the body at each cell.
  Block update(const std::vector<Expr>& terms) const;
  // The loops that hold the updates, taking and leaving the sums in the cells' accumulators.
  Block around(Block loops) const;

 private:
  // Two columns of two cells. In a tile's odd last row, the two are one.
  struct Square {
    size_t upper = 0;
    size_t lower = 0;
    int first_lane = 0;
    Expr accumulator;
  };

  MatrixTile(const DotInstruction& instruction, size_t row_side, std::vector<Cell> cells);
  int place_of(int row, int column) const { return row_side_ == 0 ? 2 * row + column : 2 * column + row; }
  // Where a short vector ends within the square, its last column stands in for the one beyond.
  int lane_of(const Square& square, int column) const;

  const DotInstruction* instruction_;
  size_t row_side_;  // 0 if the rows' operand is the left one
  std::vector<Cell> cells_;
  std::vector<Square> squares_;
};

}  // namespace autotune
