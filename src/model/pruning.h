// Finds the convolutions whose weights are largely zeros.
#pragma once

#include "model/steps.h"

namespace autotune::model {

// Sets Step::is_pruned.
void mark_pruned_convolutions(Model& model);

}  // namespace autotune::model
