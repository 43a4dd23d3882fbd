// Does once the glue that a model repeats, as each layer of a transformer does its positions and their
// checks.
#pragma once

#include "model/steps.h"

namespace autotune::model {

// After merging, since a result that is shared can no longer be written straight into another.
void drop_repeated_glue(Model& model);

}  // namespace autotune::model
