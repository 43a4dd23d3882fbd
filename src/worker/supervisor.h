// `autotune serve`: passes requests to a worker, and answers for it when it dies or overstays.
//
// It runs no candidate, has one thread and loads no driver. So it is always able to enforce a deadline,
// it notices at once when the host goes away, and it can make its worker by a bare fork.
#pragma once

namespace autotune {

// Speaks protocol.h on standard input and output until the input ends.
// Throws EnvironmentError if the input is anything else.
void serve();

}  // namespace autotune
