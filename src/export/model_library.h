// `build`: a whole model as a shared library, its header and its packed weights.
#pragma once

#include <string>

#include "compile/executable.h"
#include "export/destination.h"

namespace autotune::exported {

// For a library's files and functions, from a model's file or the user's wish.
std::string library_name(std::string_view wish);

// Before any work: throws InputError if one of its files must not be replaced.
void claim_model_library(const Destination& destination, const std::string& name);

// Returns the manifest, which it has also written. `is_checked` is of all its kernels.
Json write_model_library(const model::Model& model, const model::Tuning& tuning,
                         const model::Executable& executable, bool is_checked, const std::string& name,
                         const Destination& destination);

}  // namespace autotune::exported
