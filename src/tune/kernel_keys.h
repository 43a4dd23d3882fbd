// Gives users' kernels the keys under which this run's trials are logged, and says in the run line what they
// hold for. See workload/kernel_history.h.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "log/record.h"
#include "measure/measurer.h"
#include "tune/progress.h"
#include "tune/tune.h"

namespace autotune {

// `part` is the tasks that are tuned; each kernel among them is built once. `run` has its target already.
// Returns the keys whose winners must be checked again.
std::set<std::string> assign_kernel_keys(const TuneRequest& request, Workload& part, Measurer& measurer,
                                         std::optional<Seconds> deadline, RunRecord& run, Progress& progress);

}  // namespace autotune
