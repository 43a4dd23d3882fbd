// The operators that bring their own space: "kernel" and "recorded".
#pragma once

#include "task/operators.h"

namespace autotune {

std::vector<Operator> kernel_operators();

}  // namespace autotune
