// Reads the tasks that reduce one tensor: pools, reductions, softmax and the normalisations.
#pragma once

#include "task/operators.h"

namespace autotune {

// Their rows of the table in operators.h.
std::vector<Operator> reducing_operators();

}  // namespace autotune
