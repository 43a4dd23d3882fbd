// The standard headers that CUDA sources include from habit. NVRTC has none of them, though it knows most of
// their functions, so these add only the types and the macros.
#pragma once

#include <map>
#include <string>

namespace autotune {

// The one that is read before every source, for the names that nvcc has with no #include.
inline constexpr const char* kNvrtcPrelude = "autotune_prelude.h";

// Their texts, by name.
const std::map<std::string, std::string>& nvrtc_headers();

}  // namespace autotune
