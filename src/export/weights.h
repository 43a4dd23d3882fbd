// A model's constants as its library's kernels read them.
#pragma once

#include <string>

#include "compile/executable.h"
#include "runtime/layout.h"

namespace autotune::exported {

// All that has its place among the packed bytes. What a CPU's setup launches would make is made here, by the
// same kernels compiled for this machine.
std::string packed_weights(const model::Model& model, const model::Executable& executable,
                           const BufferLayout& layout, const Target& target);

}  // namespace autotune::exported
