#include "support/lines.h"

#include <doctest/doctest.h>

#include "common/temp_dir.h"
#include "support/files.h"

namespace autotune {
namespace {

template <typename Unit>
std::string bytes_of(const std::basic_string<Unit>& text, bool is_big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i)
      bytes += static_cast<char>(unit >> (8 * (is_big_endian ? sizeof unit - 1 - i : i)));
  }
  return bytes;
}

std::string text_of(const std::string& bytes) {
  const TempDir folder;
  replace_file(folder.file("text"), bytes);
  return read_text(folder.file("text"), SIZE_MAX);
}

TEST_CASE("every encoding with a mark gives the same text, wherever a character is cut by a read") {
  // Lines of 7 units and 11 bytes, so that successive reads of 2^16 bytes end at every place in one.
  std::string utf8;
  std::u16string utf16 = u"\ufeff";
  std::u32string utf32 = U"\ufeff";
  for (int line = 0; line < 70'000; ++line) {
    utf8 += "a\u00e9\U0001f600\u00e9\r\n";
    utf16 += u"a\u00e9\U0001f600\u00e9\r\n";
    utf32 += U"a\u00e9\U0001f600\u00e9\r\n";
  }
  for (const std::string& bytes : {utf8, "\ufeff" + utf8, bytes_of(utf16, false), bytes_of(utf16, true),
                                   bytes_of(utf32, false), bytes_of(utf32, true)}) {
    CHECK((text_of(bytes) == utf8));
  }
}

TEST_CASE("files that were joined lose each one's mark") {
  CHECK(text_of("\ufeffx\n\ufeffy\nz") == "x\ny\nz");
}

TEST_CASE("bytes with no mark pass as they are, valid or not") { CHECK(text_of("caf\xe9\n") == "caf\xe9\n"); }

TEST_CASE("a character that is cut short does not vanish") {
  CHECK(text_of(bytes_of(std::u16string(u"\ufeffx\ny"), false) + "z") == "x\ny\ufffd");
}

}  // namespace
}  // namespace autotune
