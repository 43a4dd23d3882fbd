#include "export/c_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.h"
#include "support/seal.h"
#include "support/text.h"

namespace autotune::exported {

std::string Identifiers::take(std::string_view name) {
  constexpr size_t kLongest = 80;
  std::string stem;
  for (const char c : name.substr(0, kLongest)) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0;
    if (is_plain || (!stem.empty() && stem.back() != '_')) stem += is_plain ? c : '_';
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty()) stem = "unnamed";
  std::string identifier = stem;
  for (int number = 2; !taken_.insert(upper_case(identifier)).second; ++number)
    identifier = fmt::format("{}_{}", stem, number);
  return identifier;
}

std::string upper_case(std::string name) {
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

bool is_system_header(std::string_view stem) {
  constexpr std::string_view kStems =
      " aio aliases alloca ar argp argz assert byteswap complex cpio cpuid crypt ctype dirent dlfcn elf "
      "endian envz"
      " err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw gconv getopt glob grp"
      " gshadow iconv ifaddrs immintrin inttypes iso646 langinfo lastlog libgen libintl limits link locale "
      "malloc"
      " math mcheck memory mntent monetary mqueue netdb nl_types nss obstack omp paths poll printf pthread "
      "pty pwd"
      " regex regexp resolv sched search semaphore setjmp sgtty shadow signal spawn stab stdalign stdarg "
      "stdatomic"
      " stdbit stdbool stdckdint stddef stdint stdio stdio_ext stdlib stdnoreturn string strings syscall "
      "sysexits"
      " syslimits syslog tar termio termios tgmath threads time ttyent uchar ucontext ulimit unistd unwind "
      "utime"
      " utmp utmpx values wait wchar wctype wordexp ";
  return has(kStems, fmt::format(" {} ", stem));
}

std::string commented(std::string_view text) {
  std::string safe;
  for (const char c : printable(text)) {
    const bool makes_a_pair =
        !safe.empty() && ((safe.back() == '*' && c == '/') || (safe.back() == '/' && c == '*') ||
                          (safe.back() == '?' && c == '?'));
    safe += makes_a_pair ? std::string{' ', c} : std::string{c};
  }
  return safe;
}

std::string c_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    // Two question marks may start a trigraph.
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?')) literal += '\\';
    literal += c >= ' ' && c <= '~' ? std::string{c}
               : c == '\n'          ? "\\n"
                                    : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string without_own_includes(std::string_view file) {
  std::string text;
  while (!file.empty()) {
    if (const std::string_view line = take_line(file); !line.starts_with("#include \""))
      text.append(line).append("\n");
  }
  return text;
}

std::string element_type(DType dtype) {
  if (dtype == DType::kBool) return "uint8_t";
  if (is_integer(dtype)) return fmt::format("{}_t", name_of(dtype));
  return size_of(dtype) == 2 ? "uint16_t" : std::string(c_type_of(dtype));
}

std::string filled_in(std::string text,
                      std::initializer_list<std::pair<std::string_view, std::string>> fields) {
  for (size_t at = text.find('@'); at != std::string::npos; at = text.find('@', at)) {
    const size_t length = text.find('@', at + 1) - at - 1;
    const std::string_view name = std::string_view(text).substr(at + 1, length);
    const auto* field = std::ranges::find(fields, name, &std::pair<std::string_view, std::string>::first);
    expect(field != fields.end() || name == "SEAL", "a template has an unknown field");
    const std::string_view value = field != fields.end() ? field->second : kBlankSeal;
    text.replace(at, length + 2, value);
    at += value.size();
  }
  return text;
}

}  // namespace autotune::exported
