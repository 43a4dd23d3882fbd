// T1, the format in which Kernel Tuner, KTT and their benchmark collections state a tuning problem.
#pragma once

#include <filesystem>

#include "support/json.h"

namespace autotune {

bool is_t1(const Json& json);

// The problem as the spelling of a "kernel" task. `folder` is the file's. Real files stray from the schema,
// so unknown keys are ignored, and so are the keys' letter cases. Throws InputError.
Json task_from_t1(const Json& problem, const std::filesystem::path& folder);

}  // namespace autotune
