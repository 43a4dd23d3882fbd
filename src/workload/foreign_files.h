// Tells a user who gives another tuner's results as a workload what the file is, and what takes it.
#pragma once

#include <string>

namespace autotune {

// Throws InputError if it is such a file. A pipe is not looked at, as it cannot be read twice.
void refuse_foreign_results(const std::string& path);

}  // namespace autotune
