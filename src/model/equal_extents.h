// Other formulas for an extent, which a model's rules make equal to it in every call. The extent of a skip
// connection, say, is required to be twice that of the level below.
#pragma once

#include <vector>

#include "model/steps.h"

namespace autotune::model {

// The extent itself comes first.
Dims formulas_equal_to(const Dim& extent, const std::vector<SizeRule>& rules);

}  // namespace autotune::model
