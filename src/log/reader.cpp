#include "log/reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "support/files.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxLineBytes = 64 << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// A line, and what the reader of a whole file needs to know about it besides.
struct Parsed {
  LogLine line;
  bool is_json = false;
  bool is_ours = false;
};

// True of every prefix of a line that we write, and of nothing that other tools write.
bool starts_like_a_record(std::string_view text) {
  const std::string start = fmt::format(R"({{"v":{},"type":")", kLogVersion);
  size_t matched = 0;
  for (const char c : text) {
    if (matched == start.size()) break;
    if (c != ' ' && c != start[matched++]) return false;
  }
  return true;
}

void read_our_format(const Json& json, int64_t version, LogLine& line) {
  if (version > kLogVersion) {
    line.kind = LineKind::kNewerVersion;
    line.problem = fmt::format("log version {} is newer than this program's ({})", version, kLogVersion);
    return;
  }
  line.record = record_from_json(json);
  line.kind = line.record ? LineKind::kRecord : LineKind::kUnknownType;
  if (!line.record) line.problem = "unknown type " + printable(json.at("type").dump());
}

// Formats are told apart here, line by line.
Parsed parse(std::string_view text) {
  Parsed parsed{.line = {.text = text}};
  if (!trimmed(text).starts_with('{')) {
    parsed.line.problem = "not a JSON object";
    return parsed;
  }
  try {
    const Json json = Json::parse(text);
    parsed.is_json = true;
    const Json* version = json.find("v");
    parsed.is_ours = version != nullptr && version->is_int() && version->as_int() >= 1 &&
                     (version->as_int() > kLogVersion || json.find("type") != nullptr);
    if (!parsed.is_ours) throw InputError(R"(not a record: it needs a whole number "v" and a "type")");
    read_our_format(json, version->as_int(), parsed.line);
  } catch (const InputError& error) {
    constexpr std::string_view kOnlyLine = "line 1, ";
    const std::string_view message = error.what();
    parsed.line.problem = message.substr(message.starts_with(kOnlyLine) ? kOnlyLine.size() : 0);
  }
  return parsed;
}

using LineVisitor = std::function<void(int64_t number, std::string_view text, bool has_newline)>;

void split_lines(const std::string& path, const LineVisitor& visit) {
  const Descriptor file = open_for_reading(path);
  std::string pending;
  int64_t number = 1;
  char buffer[1 << 16];
  while (const ssize_t count = read(file.get(), buffer, sizeof buffer)) {
    if (count < 0 && errno != EINTR) {
      throw InputError(fmt::format("{}: cannot read: {}", display_name(path), errno_text()));
    }
    throw_if_interrupted();
    std::string_view chunk(buffer, std::max<ssize_t>(count, 0));
    for (size_t end = 0; (end = chunk.find('\n')) != std::string_view::npos; chunk.remove_prefix(end + 1)) {
      visit(number++, pending.append(chunk.substr(0, end)), true);
      pending.clear();
    }
    if (pending.append(chunk).size() > kMaxLineBytes) {
      throw InputError(fmt::format("{}: line {} is longer than {}", display_name(path), number,
                                   format_bytes(kMaxLineBytes)),
                       "a tuning log has one JSON object a line; is this the right file?");
    }
  }
  visit(number, pending, false);
}

}  // namespace

LogLine parse_line(std::string_view text) { return parse(text).line; }

void read_log(const std::string& path, const std::function<void(const LogLine&)>& visit) {
  bool any_ours = false;
  std::string first_problem;
  split_lines(path, [&](int64_t number, std::string_view text, bool has_newline) {
    // On any line, as logs may have been joined.
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    if (trimmed(text).empty()) return;
    Parsed parsed = parse(text);
    parsed.line.number = number;
    const bool is_torn_first_record = !has_newline && first_problem.empty() && starts_like_a_record(text);
    any_ours = any_ours || parsed.is_ours || is_torn_first_record;
    if (!any_ours && first_problem.empty()) {
      first_problem = fmt::format("line {}: {}", number, parsed.line.problem);
    }
    if (!has_newline && !parsed.is_json) {
      parsed.line.kind = LineKind::kUnfinished;
      parsed.line.problem = "the last line is unfinished";
    }
    visit(parsed.line);
  });
  if (!any_ours && !first_problem.empty()) {
    throw InputError(fmt::format("{}: this is not an autotune log ({})", display_name(path), first_problem),
                     "a log is the file that \"autotune tune --log LOG\" writes");
  }
}

}  // namespace autotune
