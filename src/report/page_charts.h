// The page's drawings, as inline SVG.
#pragma once

#include <string>
#include <string_view>

#include "report/page_history.h"
#include "report/size_speeds.h"

namespace autotune {

// The best time so far against the trials, of a task that has a success.
std::string curve_chart(const TaskHistory& task);

// GFLOP/s against work on a log scale, with the default's as a faint line. The task has entries.
std::string speed_chart(const SizeSpeeds& task);

// The last `marked` trials get a bracket with `label`, which is markup.
std::string timeline_chart(const Timeline& timeline, int64_t marked, std::string_view label);

}  // namespace autotune
