// Keeps the formulas of a model's shapes short.
//
// A model pads to a multiple as h + (7 - h % 7) % 7, crops again, and does so in every block. As written,
// each formula would hold the last several times over, and its bounds would drift far from its values.
#pragma once

#include "ir/dim.h"

namespace autotune::graph {

// Equal at every size in the ranges. If it can be, it is a * ((size + b) // c) + d, whose bounds are exact.
Dim shortened(const Dim& formula);

// Then the work of simplifying and evaluating it, and those made from it, would grow without bound.
bool is_too_long(const Dim& formula);

}  // namespace autotune::graph
