// One trial on a device: the output is checked before and after the timed calls, and no more time is spent
// than can change the answer.
#pragma once

#include <variant>

#include "worker/device.h"
#include "worker/phase_clock.h"
#include "worker/protocol.h"

namespace autotune {

// The samples, or a wrong answer.
std::variant<Done, Fault> run_trial(Device& device, const TrialRequest& request, PhaseClock& clock);

// A sample is as many calls as fill this time.
Seconds shortest_sample(const Target& target, CacheMode cache);

// Whether to stop timing. `elapsed` is what the samples have cost so far.
bool has_enough_samples(const std::vector<Seconds>& samples, Seconds elapsed, const Sampling& sampling);

}  // namespace autotune
