// The benchmark's parts. Each prints a table of means over seeds 0 to `seeds` - 1.
#pragma once

#include "recorded/recording.h"

namespace autotune::bench {

void compare_tuners(const Recordings& recordings, int seeds);
// What a log of another device gains or costs.
void compare_teachers(const Recordings& recordings, int seeds);
// How the default tuner does on a space with settings that were chosen without that space.
void compare_settings(const Recordings& recordings, int seeds);

}  // namespace autotune::bench
