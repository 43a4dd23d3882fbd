// How a task spells sizes that vary: as formulas, such as "12*batch*tokens", of the names in its "dims".
#pragma once

#include "ir/dim.h"
#include "support/json.h"

namespace autotune {

// A number if it is fixed.
Json spelling_of(const Dim& dim);
Json spelling_of(const Dims& dims);

// Gives a task's spelling the "dims" that its formulas mention. Call it when all its fields are set.
void declare_sizes(Json& spelling, const OpenSizes& sizes, const TypicalSizes& typical);

}  // namespace autotune
