// `build`: a whole model as a shared library, its header and its packed weights.
#pragma once

#include <string>

#include "deploy/model/executable.h"

namespace autotune::exported {

// For a library's files and functions, from a model's file or the user's wish.
std::string library_name(std::string_view wish);

// Returns the manifest, which it has also written. Throws what Library::write throws.
Json write_model_library(const model::Model& model, const model::Tuning& tuning,
                         const model::Executable& executable, const std::string& name,
                         const std::string& folder, const std::string& compiler);

}  // namespace autotune::exported
