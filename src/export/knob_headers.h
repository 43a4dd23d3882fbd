// The winning knobs of users' own kernels, as headers that their builds can include.
#pragma once

#include <string>
#include <vector>

#include "export/destination.h"
#include "space/space.h"

namespace autotune {

struct TunedKernel {
  std::string name;
  std::string target;
  Config config;
};

// Writes NAME.h for each, and returns the paths. Of namesakes, the first gets the plain name and the rest a
// number.
std::vector<std::string> write_knob_headers(const std::vector<TunedKernel>& kernels,
                                            const exported::Destination& destination);

}  // namespace autotune
