// `best --emit`: the generated kernels that won on one target, ready to link.
#pragma once

#include <string>
#include <vector>

#include "compile/executable.h"
#include "export/destination.h"

namespace autotune::exported {

// Of the header and the library.
inline constexpr const char* kKernelsName = "autotune_kernels";

struct Winner {
  Task task;
  Config config;
  Seconds seconds = 0;
  std::vector<model::Choice::Interval> intervals;  // where small and large calls have different winners
};

// For a CPU a library, and for a GPU the kernels' source; with a header, a manifest, a CMake file and an
// example.
void write_winners(const std::vector<Winner>& winners, const Target& device, CacheMode cache,
                   const Destination& destination);

}  // namespace autotune::exported
