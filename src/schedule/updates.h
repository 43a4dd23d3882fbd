// The lowering of a Compute that is one update (see Stage::serial). Its order is fixed, so it has no knobs.
#pragma once

#include <memory>

#include "schedule/schedule.h"

namespace autotune {

std::unique_ptr<ScheduleSpace> make_update_space(const Compute& compute, const Target& target);

}  // namespace autotune
