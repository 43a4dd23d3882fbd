// The space of any task: its own, or else the scheduler's for this target.
#pragma once

#include <memory>

#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune {

// Cold if the constants overflow the last-level cache.
inline CacheMode usual_cache_mode(const Workload& workload, const Target& device) {
  return constant_bytes(workload) > static_cast<double>(device.last_level_bytes) ? CacheMode::kCold
                                                                                 : CacheMode::kWarm;
}

inline std::shared_ptr<const Space> space_of(const Task& task, const Target& target, CacheMode cache,
                                             Rounding rounding = Rounding::kChecked) {
  if (std::shared_ptr<const Space> own = task.own_space()) return own;
  return make_schedule_space(task.compute, target, cache, rounding);
}

}  // namespace autotune
