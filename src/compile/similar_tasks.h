// Records for tasks that are not quite those that were tuned.
//
// Inside ONNX Runtime nobody gives the ranges, and its optimiser has been at the graph. So a task has other
// sizes or another epilogue than the one that `tune` found in the file, and thus another key.
#pragma once

#include <vector>

#include "compile/tuning.h"

namespace autotune::model {

// As `tuning_for`, but a task that has no record takes those of the nearest among `logged` that has: one of
// the same operator and weights' shapes, timed near the `usual` sizes. `logged` are spellings, as a log has
// them.
Tuning tuning_by_similar_tasks(const Workload& workload, const SizeValues& usual,
                               const std::vector<Json>& logged, const Target& device, const Records& records,
                               Rounding rounding);

}  // namespace autotune::model
