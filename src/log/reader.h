// Reads a tuning log a line at a time, in constant memory.
//
// Each line is judged by itself, so any selection of lines is a log and damage costs only the lines
// that it touches. A line that yields no record is still handed over, with the reason.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "log/record.h"

namespace autotune {

enum class LineKind : uint8_t {
  kRecord,
  kUnknownType,   // of our format and version, with a type that this program does not know
  kNewerVersion,  // of our format, from a later release
  kUnreadable,
  kUnfinished,  // the last line, with no newline and not whole: a writer died in it, or is at it now
};

struct LogLine {
  int64_t number = 0;  // from 1
  // As in the file, less the "\n" and a byte order mark. Valid only during the call.
  std::string_view text;
  LineKind kind = LineKind::kUnreadable;
  std::optional<Record> record;  // for kRecord
  std::string problem;           // for the other kinds
};

// Visits every line that is not blank. "-" is standard input. Throws InputError if the file cannot be
// read or, after the last visit, if it has lines and none is of our format.
void read_log(const std::string& path, const std::function<void(const LogLine&)>& visit);

// One line by itself; its number is left 0.
LogLine parse_line(std::string_view text);

}  // namespace autotune
