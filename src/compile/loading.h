// What the runtime needs of a compiled model, and the model loaded into this process.
#pragma once

#include "compile/executable.h"
#include "runtime/instance.h"

namespace autotune::model {

Ports ports_of(const Model& model, const Executable& executable);
// They point into the model.
ConstantBytes constant_bytes_of(const Model& model, const Executable& executable);

// On the first device of the target's kind, and with its threads. The instance needs neither argument
// afterwards.
PlanInstance instantiate(const Model& model, const Executable& executable, const Target& target);

}  // namespace autotune::model
