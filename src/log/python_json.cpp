#include "log/python_json.h"

#include <algorithm>

namespace autotune {

std::string with_null_for_non_finite(std::string_view text) {
  std::string mended;
  for (bool quoted = false; !text.empty();) {
    size_t length = quoted && text[0] == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && text.starts_with(word)) length = word.size();
    }
    mended += !quoted && length > 1 ? "null" : text.substr(0, length);
    quoted = quoted != (text[0] == '"');
    text.remove_prefix(std::min(length, text.size()));
  }
  return mended;
}

}  // namespace autotune
