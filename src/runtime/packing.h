// A model's constants as its kernels read them.
#pragma once

#include <string_view>

#include "runtime/layout.h"

namespace autotune {

// Fills the layout's packed bytes with the constants that have their place there, and with what `setup` makes
// of the constants. Those are a CPU's setup launches, as code for this machine's `isa`. Throws InputError if
// a constant is missing, and EnvironmentError.
void pack_weights(const BufferLayout& layout, const ConstantBytes& constants,
                  const std::vector<Launch>& setup, const std::string& isa, void* packed,
                  const autotune_threads* threads = nullptr);

}  // namespace autotune
