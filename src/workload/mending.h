// A workload that has been through an editor, a forum or a spreadsheet means what the clean one does.
#pragma once

#include <string>
#include <string_view>

#include "support/json.h"

namespace autotune {

// Straightens quotes, and blanks comment lines, a title and trailing zeros. Lines keep their numbers.
std::string mended_text(std::string_view text);

// Keys in lower case, words without spaces around them, and numbers out of their quotes. What a user has
// named (tasks, tensors, knobs, files) stays as it is.
Json mended_workload(const Json& workload_or_task);

}  // namespace autotune
