// State: an output that is the next call's input. The two become one array, which the caller keeps.
//
// An axis that grows is laid out for its upper end. So what a call only carries over stays where it is, and
// the copy of it is dropped. A step that needs the old state after another has changed it reads a snapshot.
#pragma once

#include <span>
#include <string>

#include "model/steps.h"

namespace autotune::model {

// From the texts of --state, OUTPUT=INPUT, in which a `*` stands for the same text on both sides. It fills
// Model::states. The steps are in their final form. Throws InputError for a pair that cannot share memory.
void bind_state(Model& model, std::span<const std::string> flags);

}  // namespace autotune::model
