// The flags that the commands which go back to a logged run have in common.
#pragma once

#include "command.h"
#include "device_flags.h"
#include "target_flags.h"
#include "tune/tune.h"

namespace autotune {

inline void declare_overrides(Flags& flags, Overrides& overrides) {
  flags.duration("--build-timeout", overrides.build_timeout,
                 "Limit on one build (default: the logged run's)");
  flags.duration("--run-timeout", overrides.run_timeout, "Limit on one run (default: the logged run's)");
  flags.text("--cc", "PROGRAM", overrides.c_compiler,
             "The compiler of C kernels (default: cc, whatever the log says)");
  flags.flag("--trust-source", overrides.trusts_source,
             "Run a kernel's source from the log, though neither you nor a file here vouches for it");
  declare_opencl_library(flags, overrides.opencl_library);
  declare_devices(flags, overrides.devices);
}

}  // namespace autotune
