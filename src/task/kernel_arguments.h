// Reads the "arguments" of a user's kernel.
#pragma once

#include "task/fields.h"
#include "task/user_kernel.h"

namespace autotune {

// The kernel has its language, its size and its space.
void read_arguments(Fields& fields, UserKernel& kernel);

}  // namespace autotune
