// Keeps weights in 16 bits where a model stores them so and casts them to float32 for a product.
//
// The cast is folded like any other work on constants, with whatever transposes and joins follow it. So the
// weights are narrowed again afterwards, where that changes none of them. Tasks and their keys stay float32.
#pragma once

#include "model/steps.h"

namespace autotune::model {

void narrow_weights(Model& model);
// Undoes that for one of the model's float32 products.
void widen_weights(Model& model, const Step& product);

}  // namespace autotune::model
