#include "support/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace autotune {

void bug(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  throw std::logic_error(
      fmt::format("internal error at {}:{}: {}", path.substr(path.rfind('/') + 1), where.line(), what));
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace autotune
