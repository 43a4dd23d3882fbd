// --typical for a workload file, whose tasks may name sizes of their own.
#pragma once

#include "task/task.h"

namespace autotune {

// In place of what the tasks say of these sizes. Throws InputError for a size that no task has, or a value
// outside its range.
Workload with_typical_sizes(Workload workload, const TypicalSizes& typical);

}  // namespace autotune
