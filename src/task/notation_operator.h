// Reads a task that is written in index notation: "op": "compute".
#pragma once

#include "task/operators.h"

namespace autotune {

// Its row of the table in operators.h.
Operator notation_operator();

}  // namespace autotune
