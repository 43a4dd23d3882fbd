// The code of one step of a model: which configs it runs with, at which sizes, and their kernels.
#pragma once

#include <vector>

#include "compile/executable.h"

namespace autotune::model {

// With their programs, but no launches yet. Exactly one serves each call, and all pack their weights alike.
// Throws NoValidKernel.
std::vector<CompiledStep> variants_of(const Step& step, const OpenSizes& sizes, const Tuning& tuning);

// Gives it its launches. Throws EnvironmentError if a GPU's compiler refuses.
void compile_variant(CompiledStep& variant, const Target& device);

}  // namespace autotune::model
