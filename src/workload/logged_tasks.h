// The tasks that a run line describes.
#pragma once

#include <string>

#include "log/record.h"
#include "task/task.h"

namespace autotune {

// Users' kernels have the keys that the run's trials have, which also stand for a compiler and its files.
// Throws InputError that starts with `origin`.
Workload tasks_of(const RunRecord& run, const std::string& origin = "run line");

// `keys` are by name, as in a run line.
void give_logged_keys(Workload& workload, const std::map<std::string, std::string>& keys);

}  // namespace autotune
