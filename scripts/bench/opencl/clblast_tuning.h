// Tunes CLBlast for a device, in about a given time.
//
// Its own tuners go first, each on a random sample. In full they would take a day on PoCL, and a sample
// that fits into minutes is thin. So the rest of the time climbs from their winners, a parameter at a time.
#pragma once

#include <string>

#include "clblast_kernels.h"

namespace autotune::bench {

// An object of Settings by name, the default among them; which is best depends on the shape. The climb
// is measured on `task`. The result is kept in `folder`, for this device and budget.
Json tuned_settings(Clblast& clblast, const Target& target, const Task& task, Seconds budget,
                    const std::string& folder);

}  // namespace autotune::bench
