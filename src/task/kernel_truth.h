// Reads how a user's kernel is checked: its "reference", "check" and "tolerance".
#pragma once

#include "task/fields.h"
#include "task/user_kernel.h"

namespace autotune {

// The kernel has all else. Returns the operations of a reference in index notation, or 0.
double read_truth(Fields& fields, UserKernel& kernel);

}  // namespace autotune
