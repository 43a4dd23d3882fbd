// Moves a step with a large result next to its reader, so that the two can be fused.
//
// Exporters often put the making of attention's values between its softmax and its last product.
#pragma once

#include "model/steps.h"

namespace autotune::model {

void bring_readers_near(Model& model);

}  // namespace autotune::model
