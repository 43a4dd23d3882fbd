// Which calculated constants are better left as formulas of the narrow weights that they come from.
#pragma once

#include "model/dataflow.h"

namespace autotune::model {

// It is of a narrow type, or it widens a table of which a call gathers a few rows. Whatever needs all of it
// in memory still has it folded.
bool stays_narrow(const graph::Dataflow& flow, graph::ValueId constant);

}  // namespace autotune::model
