// Finds the steps whose results reach a discontinuity, as in Floor(conv / 47).
//
// A plain sum of small whole numbers is exact, and a model may rely on that. Winograd's sum is as accurate
// for other numbers, but is never exact.
#pragma once

#include "model/steps.h"

namespace autotune::model {

// Sets Step::needs_plain_sums. The steps are in their final form.
void mark_discontinuities(Model& model);

}  // namespace autotune::model
