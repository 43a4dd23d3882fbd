// A file as numbered lines of UTF-8, in constant memory. It is the one place where a file's bytes become
// text.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace autotune {

using LineVisitor = std::function<void(int64_t number, std::string_view text, bool has_newline)>;

// kDecoded undoes gzip, and converts any encoding that has a byte order mark. kAsStored is for a file that
// will be appended to. Either way, no line starts with a mark.
enum class Bytes : uint8_t { kAsStored, kDecoded };

// The longest line, or other piece of a file that is held whole.
inline constexpr size_t kMaxLineBytes = 64 << 20;

// A file's text in pieces. What it returns is valid until its next call. All calls throw InputError.
class TextStream {
 public:
  TextStream(const std::string& path, Bytes bytes);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  const std::string& path() const;
  // Empty at the end.
  std::string_view next();
  // The next 64 KiB or more, as far as the file has them. They stay unread.
  std::string_view peek();
  // For the end of what `next` returned last.
  void put_back(std::string_view unread);
  // Whether it is a gzip file that stops early. Known at the end.
  bool is_cut_short() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// In text the byte order mark is a character. Files that were joined have one at the start of any line.
std::string_view without_mark(std::string_view line);

// The last line is visited even if it is empty. A gzip file that is cut short yields the lines that it has.
// Throws InputError.
void split_lines(const std::string& path, Bytes bytes, const LineVisitor& visit);
// The same for the rest of a stream, which starts in line `number`.
void split_lines(TextStream& stream, int64_t number, const LineVisitor& visit);

// All of a file that a person keeps, decoded and with no byte order mark. Throws InputError, also for a
// gzip file that is cut short.
std::string read_text(const std::string& path, size_t most_bytes);

}  // namespace autotune
