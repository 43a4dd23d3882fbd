// The flags that refine --target. The device-only build includes this too.
#pragma once

#include "command.h"

namespace autotune {

inline void declare_threads(Flags& flags, std::optional<int64_t>& threads) {
  flags.integer("--threads", 1, threads,
                "Threads of a CPU kernel (default: one for each core that may be used)");
}

inline void declare_cores(Flags& flags, std::string& cores) {
  flags.choice("--cores", {"big", "little", "all"}, cores,
               "Which to use of a CPU that has two kinds (default: big)");
}

inline void declare_opencl_library(Flags& flags, std::string& library) {
  flags.text("--opencl-library", "PATH", library, "An OpenCL driver to load in place of the system's loader");
}

}  // namespace autotune
