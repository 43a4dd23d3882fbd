#pragma once

#include <string_view>

namespace autotune {

std::string_view version();

}  // namespace autotune
