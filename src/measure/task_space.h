// The space of any task: its own, or else the scheduler's for this target.
#pragma once

#include <memory>

#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune {

inline std::shared_ptr<const Space> space_of(const Task& task, const Target& target, CacheMode cache) {
  if (std::shared_ptr<const Space> own = task.own_space()) return own;
  return make_schedule_space(task.compute, target, cache);
}

}  // namespace autotune
