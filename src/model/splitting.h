// Cuts a stage's axes in two where that rids it of a division. So a channel shuffle or a whole-number
// upsampling moves vectors, not single elements.
#pragma once

#include <vector>

#include "model/steps.h"

namespace autotune::model {

// `destination` has a stride for each spatial axis, before and after. The stage is right where the rules
// hold.
void split_axes(Stage& stage, Placement& destination, const std::vector<SizeRule>& rules);

}  // namespace autotune::model
