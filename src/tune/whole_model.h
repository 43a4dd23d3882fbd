// What tuning does with a model beyond its tasks: its share of the budget, opening it again, and its line in
// the log.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "log/standings.h"
#include "log/writer.h"
#include "tune/progress.h"
#include "tune/tune.h"

namespace autotune {

Budget share_of_tasks(Budget budget);

// The keys of the tasks whose every step rules out the fast algorithms. A search would else spend its trials
// on kernels that the model never runs.
std::set<std::string> plain_sum_tasks(const TuneRequest& request);

// The tasks' results are in the log whatever becomes of this, so its faults are only notes.
std::optional<MeasuredLatency> tune_whole_model(const TuneRequest& request, const Standings& standings,
                                                LogWriter& log, Progress& progress,
                                                const TuneContext& context, Summary summary);

}  // namespace autotune
