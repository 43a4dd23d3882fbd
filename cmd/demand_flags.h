// The flags of `tune` and `resume` that hold for one invocation.
#pragma once

#include "command.h"
#include "tune/options.h"

namespace autotune {

inline void declare_demands(Flags& flags, Demands& demands) {
  flags.flag("--retry-failed", demands.retries_failures,
             "Try the log's failed configs again, but for wrong answers");
  flags.flag("--fail-on-wrong", demands.fails_on_wrong, "Exit 1 if any config has given a wrong answer");
}

}  // namespace autotune
