// The files of src/runtime, which the build copies into the executable for exported libraries to be made of.
#pragma once

#include <string_view>

namespace autotune::exported {

// By its path within that folder.
std::string_view runtime_file(std::string_view path);

}  // namespace autotune::exported
