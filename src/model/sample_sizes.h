// Sizes at which a model may be called, for when any will do: to check a kernel, or to show an example.
#pragma once

#include <vector>

#include "model/steps.h"

namespace autotune::model {

// Some that satisfy the rules, and take different branches. They lie near `share` of the way through the
// ranges, by ratio, if the rules allow. Always the same; none if it finds none. Fixed shapes have one.
std::vector<SizeValues> sample_sizes(const Model& model, double share);

}  // namespace autotune::model
