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
#include "support/error.h"

namespace autotune {

namespace tvm {
struct LoggedTask;
}

enum class LogFormat : uint8_t {
  kOurs,
  kAutoTvm,
  kAutoScheduler,
  kMetaSchedule,
  kConsole,
  kT4,
  kKernelTuner
};

// One JSON document, where the others have a record a line. See results/results.h.
inline bool is_results(LogFormat format) {
  return format == LogFormat::kT4 || format == LogFormat::kKernelTuner;
}
inline bool is_tvms(LogFormat format) { return format != LogFormat::kOurs && !is_results(format); }

enum class LineKind : uint8_t {
  kRecord,
  kUnknownType,   // of our format and version, with a type that this program does not know
  kNewerVersion,  // of our format, from a later release
  kUnreadable,
  kUnfinished,  // the last line, with no newline and not whole: a writer died in it, or is at it now
  kCompanion,   // a MetaSchedule workload, which records refer to by its position
  kComment,
  kMark,  // with a record that has no time and is no trial; see tvm/console.h
};

struct LogLine {
  int64_t number = 0;  // from 1
  // As in the file, less the "\n" and a byte order mark. Valid only during the call.
  std::string_view text;
  LineKind kind = LineKind::kUnreadable;
  std::optional<Record> record;  // for kRecord
  std::string problem;           // for the other kinds
  LogFormat format = LogFormat::kOurs;
  const tvm::LoggedTask* tvm_task = nullptr;  // of a JSON record of TVM's; valid only during the call
  bool is_named_after_file = false;           // the record does not say what its task is called
  // What `analyze --t4` has kept of a task of TVM's: see tvm/operators.h.
  std::string template_name;
  std::string operation;
};

// The file has lines, and none is of a format that was asked for.
struct NotALog : InputError {
  using InputError::InputError;
};

// Visits every line that is not blank. "-" is standard input. Throws InputError if the file cannot be
// read, or NotALog after the last visit. Where logs were joined and a line's end was missing, so that a
// record shares the line, each part is visited under that line's number.
void read_log(const std::string& path, const std::function<void(const LogLine&)>& visit);

// The same for a file that will not be appended to, which may be TVM's too, and as people have it:
// compressed, in UTF-16, with comments, curly quotes or a record over several lines. A line's text is
// then the mended one. It may also be T4 results or a cache file of Kernel Tuner's, where each result is
// visited as a line with no text.
void read_any_log(const std::string& path, const std::function<void(const LogLine&)>& visit);

// One line by itself; its number is left 0.
LogLine parse_line(std::string_view text);

}  // namespace autotune
