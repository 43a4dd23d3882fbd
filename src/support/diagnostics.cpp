#include "support/diagnostics.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace autotune {
namespace {

bool has_any(std::string_view line, std::initializer_list<std::string_view> signs) {
  return std::ranges::any_of(signs, [&](std::string_view sign) { return has(line, sign); });
}

// GNU ld does not call its errors so. The driver does, but only to say that the linker failed.
bool names_a_cause(std::string_view line) {
  const bool quotes_source =
      line.substr(std::min(line.find_first_not_of("0123456789 "), line.size())).starts_with('|');
  if (quotes_source || has_any(line, {"collect2: ", "linker command failed"})) return false;
  return has_any(line, {"error:", "error #", "error   :", "fatal   :", ": Error:", ": Fatal Error:",
                        ": cannot find ", "undefined reference to", "multiple definition of"});
}

}  // namespace

std::string first_error(std::string_view log) {
  std::string_view first;
  std::string_view place;  // gfortran gives it on a line of its own, and then quotes the source
  while (!log.empty()) {
    const std::string_view line = trimmed(take_line(log));
    if (line.starts_with("Error:") || line.starts_with("Fatal Error:"))
      return place.empty() ? std::string(line) : fmt::format("{} {}", place, line);
    if (names_a_cause(line)) return std::string(line);
    if (line.ends_with(':') && !has(line, " ")) place = line;
    if (first.empty()) first = line;
  }
  return std::string(first);
}

std::string refusal_message(std::string_view compiler, std::string_view log) {
  log = trimmed(log);
  const std::string error = first_error(log);
  return fmt::format("{} refused the kernel: {}{}", compiler, log.starts_with(error) ? "" : error + "\n",
                     log);
}

bool tells_of_missing_file(std::string_view log) {
  return has_any(
      first_error(log),
      {"No such file or directory", "no such file or directory", "file not found", "cannot find -l",
       "unable to find library", "library not found", "cannot open source file", "could not open source file",
       "Cannot open module file", "Cannot open included file", "Can't open included file"});
}

}  // namespace autotune
