// The process that runs candidates. It may die at any moment; its supervisor then speaks for it.
#pragma once

#include "worker/phase_clock.h"

namespace autotune {

// Answers the requests of protocol.h on standard input and output until they end. The exit status.
int run_worker(PhaseClock& clock);

}  // namespace autotune
