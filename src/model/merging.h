// Rids a model of the glue that its neighbours can do for nothing, and of what nobody reads.
//
// A copy vanishes if its source can be put where the copy would go: so the parts of a Concat are written
// straight into the whole. Element-wise glue becomes the tail of the step that makes its input.
#pragma once

#include "model/steps.h"

namespace autotune::model {

void merge_steps(Model& model);

}  // namespace autotune::model
