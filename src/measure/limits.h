// How long a build or a call may take, and how short a call can honestly be.
//
// A time-out is for what will never end, not for what is slow. So the limits follow the task's default
// config, with floors that a loaded machine stays under, and the default itself gets far more.
#pragma once

#include <optional>
#include <string>

#include "plan/plan.h"
#include "support/units.h"
#include "target/target.h"

namespace autotune {

// Each takes what the default config needed, if that is known.
Seconds build_limit(std::optional<Seconds> default_build);
Seconds call_limit(std::optional<Seconds> default_call, double flops);

// On a call that makes or checks the answers. It may be far slower than any config, so the user's limit on
// those is followed only down to a floor.
Seconds reference_limit(std::optional<Seconds> run_timeout, double flops);

// On a worker that runs a user's code on a CPU.
int64_t memory_limit(const Plan& plan, const Target& target);

// On one kernel in an OpenCL driver, whose speed is not known to the host.
inline constexpr Seconds kDriverCompileLimit = 60;

// What building a trial is taken to cost until it has been measured.
Seconds typical_build(const Target& target);

// Empty unless no algorithm could do the task's operations in that time on that chip.
std::string implausibility(Seconds call, double flops, const Target& target);

}  // namespace autotune
