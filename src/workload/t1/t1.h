// T1, the format in which Kernel Tuner, KTT and their benchmark collections state a tuning problem.
#pragma once

#include <filesystem>

#include "task/task.h"

namespace autotune {

bool is_t1(const Json& json);

// The problem as a "kernel" task. `folder` is the file's. Real files stray from the schema,
// so unknown keys are ignored, and so are the keys' letter cases. Throws InputError.
Task task_from_t1(const Json& problem, const std::filesystem::path& folder);

}  // namespace autotune
