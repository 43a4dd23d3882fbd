// A compiled model as text, for people: its steps in order, each with its arrays, its config and its IR.
#pragma once

#include <string>

#include "compile/executable.h"

namespace autotune::model {

// A step that runs an earlier one's code refers to that.
std::string list_steps(const Model& model, const Executable& executable, bool with_programs);

}  // namespace autotune::model
