// One row and 500 rows want different kernels, so a task whose sizes vary may keep a winner for each
// interval.
#pragma once

#include <cstdint>
#include <vector>

#include "log/standings.h"

namespace autotune {

// It lasts until the next begins. Work is `work_of` the task's Compute at a call's sizes.
struct WorkInterval {
  int64_t least_work = 0;
  const Result* result = nullptr;
};

// Rising from 0, or none if the first of the ranking serves all sizes. Another config gets an interval only
// where it is clearly faster, and only if it packs the constants alike, so that they are stored once.
std::vector<WorkInterval> intervals_of(const std::vector<const Result*>& ranking);

// For each of the sizes at which the first of the ranking was timed, the fastest there of those that pack
// the constants as it does.
std::vector<const Result*> leaders_by_size(const std::vector<const Result*>& ranking);

}  // namespace autotune
