// Reading what a compiler or a linker says when it refuses a source.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// The line that names the first error's cause, or else the first line.
std::string first_error(std::string_view log);

// "`compiler` refused the kernel: " and the first error, and then the whole log.
std::string refusal_message(std::string_view compiler, std::string_view log);

// Whether the first error is a header, a module or a library that is not there. It may be there tomorrow.
bool tells_of_missing_file(std::string_view log);

}  // namespace autotune
