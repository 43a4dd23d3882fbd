// Networks of shuffles, which rearrange a tile within its registers.
#pragma once

#include <span>
#include <vector>

#include "ir/expr.h"

namespace autotune {

// `lanes` has the width of each, as a scalar stands for any.
Expr concatenation(std::span<const Expr> parts, std::span<const int> lanes);

// Vector i of the result holds lane i of every row.
std::vector<Expr> transpose(std::vector<Expr> rows, int columns, int lanes);

// Of as many vectors as each has lanes. Lane i of the result is the reduction of vector i. It takes under
// half the instructions of one at a time.
Expr reduced_together(Reduction reduction, std::vector<Expr> vectors);

// The same values, where each has one function, with those of up to eight taken as one long vector. A
// function is a long chain of instructions, and a CPU looks too short a way ahead to overlap several that
// come in turn.
std::vector<Expr> with_functions_together(std::vector<Expr> values);

}  // namespace autotune
