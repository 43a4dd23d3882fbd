// The sizes of one call, for messages and reports.
#pragma once

#include <fmt/core.h>

#include <string>

#include "ir/dim.h"

namespace autotune {

// Such as "batch=2, tokens=17".
inline std::string sizes_text(const SizeValues& sizes) {
  std::string text;
  for (const auto& [name, value] : sizes)
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  return text;
}

}  // namespace autotune
