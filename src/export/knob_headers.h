// A winner of a user's kernel as a header, which may come before its source in any of the languages.
#pragma once

#include <string>

#include "export/tuned_kernel.h"

namespace autotune::exported {

// Every macro that the trial had, and then its compiler, flags, launches and shapes as further macros.
std::string knob_header(const TunedKernel& tuned);

}  // namespace autotune::exported
