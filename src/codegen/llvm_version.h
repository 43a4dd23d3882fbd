#pragma once

#include <string_view>

namespace autotune {

std::string_view llvm_version();

}  // namespace autotune
