// Networks of shuffles, which rearrange a tile within its registers.
#pragma once

#include <vector>

#include "ir/expr.h"

namespace autotune {

// Vector i of the result holds lane i of every row.
std::vector<Expr> transpose(std::vector<Expr> rows, int columns, int lanes);

// Of as many vectors as each has lanes. Lane i of the result is the reduction of vector i. It takes under
// half the instructions of one at a time.
Expr reduced_together(Reduction reduction, std::vector<Expr> vectors);

}  // namespace autotune
