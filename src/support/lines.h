// A file as numbered lines of UTF-8, in constant memory. It is the one place where a file's bytes become
// text.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace autotune {

using LineVisitor = std::function<void(int64_t number, std::string_view text, bool has_newline)>;

// kDecoded undoes gzip, and converts any encoding that has a byte order mark. kAsStored is for a file that
// will be appended to. Either way, no line starts with a mark.
enum class Bytes : uint8_t { kAsStored, kDecoded };

// The last line is visited even if it is empty. A gzip file that is cut short yields the lines that it has.
// Throws InputError.
void split_lines(const std::string& path, Bytes bytes, const LineVisitor& visit);

// All of a file that a person keeps, decoded and with no byte order mark. Throws InputError, also for a
// gzip file that is cut short.
std::string read_text(const std::string& path, size_t most_bytes);

}  // namespace autotune
