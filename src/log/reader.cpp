#include "log/reader.h"

#include <fmt/core.h>

#include <utility>

#include "log/python_json.h"
#include "log/results/results.h"
#include "log/tvm/console.h"
#include "log/tvm/records.h"
#include "support/files.h"
#include "support/lines.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMostLinesOfARecord = 100'000;
constexpr size_t kMostPartsOfALine = 16;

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

// Of a line that is no JSON: where it can be cut so that one side is a whole record of ours.
std::optional<size_t> find_seam(std::string_view text) {
  // What was cut off is a record, or the zeros that a power cut leaves. A record behind a # stays out.
  if (!has(std::string_view("{[\0", 3), text.substr(0, 1))) return std::nullopt;
  size_t seam = text.size();
  for (size_t tries = 0; tries < kMostPartsOfALine; ++tries) {
    seam = text.substr(0, seam).rfind(R"({"v":)");
    if (seam == 0 || seam == std::string_view::npos) break;
    if (parse(text.substr(seam)).line.record || parse(text.substr(0, seam)).line.record) return seam;
  }
  return std::nullopt;
}

// Calls `visit` with the line, or else with each of the parts that have run together in it.
void visit_parts(std::string_view text, bool has_newline, const auto& parse_part, const auto& visit) {
  Parsed first = parse_part(text);
  std::vector<std::string_view> others;  // the last first
  while (!first.is_json && others.size() < kMostPartsOfALine) {
    const std::optional<size_t> seam = find_seam(text);
    if (!seam) break;
    others.push_back(text.substr(*seam));
    text = text.substr(0, *seam);
    first = parse_part(text);
  }
  visit(first, has_newline || !others.empty());
  for (; !others.empty(); others.pop_back()) {
    Parsed parsed = parse_part(others.back());
    visit(parsed, has_newline || others.size() > 1);
  }
}

// What is known of a file as its lines go by.
class Recognition {
 public:
  // Settles whether the line is an unfinished one.
  void note(Parsed& parsed, bool has_newline) {
    LogLine& line = parsed.line;
    const bool is_torn_first_record =
        !has_newline && first_problem_.empty() && starts_like_a_record(line.text);
    is_log_ = is_log_ || parsed.is_ours || is_torn_first_record || line.format != LogFormat::kOurs;
    if (!is_log_ && first_problem_.empty())
      first_problem_ = fmt::format("line {}: {}", line.number, line.problem);
    if (!has_newline && !parsed.is_json) {
      line.kind = LineKind::kUnfinished;
      line.problem = "the last line is unfinished";
    }
  }
  void accept() { is_log_ = true; }

  void require_log(const std::string& path, const std::string& hint) const {
    if (is_log_ || first_problem_.empty()) return;
    throw NotALog(fmt::format("{}: this is not an autotune log ({})", display_name(path), first_problem_),
                  hint);
  }

 private:
  bool is_log_ = false;
  std::string first_problem_;
};

class LenientReader {
 public:
  explicit LenientReader(const std::function<void(const LogLine&)>& visit) : visit_(visit), console_(visit) {}

  void take(int64_t number, std::string_view text, bool has_newline) {
    if (text.find('\0') != std::string_view::npos) {
      const size_t hole = text.rfind('\0');
      // A power cut leaves zeros, and the next run's first record follows them on their line.
      const std::string_view rest = text.substr(hole + 1);
      if (!trimmed(rest).empty()) {
        if (text.find_first_not_of('\0') < hole) read(number, text.substr(0, text.find('\0')), true);
        text = rest;
      } else if (text.front() != '\0') {
        text = text.substr(0, text.find('\0'));
      }
    }
    if (!spread_.empty() && continue_spread(number, text)) return;
    const std::string_view bare = trimmed(text);
    if (bare == "{" || bare == "[") {
      spread_.emplace_back(number, text);
    } else if (is_comment_line(bare)) {
      visit_({.number = number, .text = text, .kind = LineKind::kComment});
    } else if (!bare.empty()) {
      read(number, text, has_newline);
    }
  }

  void finish(const std::string& path) {
    give_up_spread();
    console_.finish();
    recognition_.require_log(
        path,
        "a log is the file that \"autotune tune --log LOG\" writes, one of TVM's, T4 results "
        "or a cache file of Kernel Tuner's");
  }

  // For a file whose start has been read as something else.
  void accept() { recognition_.accept(); }

 private:
  bool continue_spread(int64_t number, std::string_view text) {
    const bool closes = text.starts_with('}') || text.starts_with(']');
    if ((!closes && !text.starts_with(' ') && !text.starts_with('\t')) ||
        spread_.size() > kMostLinesOfARecord) {
      give_up_spread();
      return false;
    }
    spread_.emplace_back(number, text);
    if (!closes) return true;
    std::string whole;
    for (const auto& part : spread_) whole += trimmed(part.second);
    read(std::exchange(spread_, {}).front().first, whole, true);
    return true;
  }

  void give_up_spread() {
    for (const auto& [number, text] : std::exchange(spread_, {})) read(number, text, true);
  }

  // Whichever format the last line had is tried first, so that a line is parsed once.
  Parsed parse_json(std::string_view text) {
    Parsed parsed = last_was_ours_ ? parse(text) : Parsed{.line = {.text = text}};
    if (parsed.is_ours) return parsed;
    const bool tried_ours = last_was_ours_;
    last_was_ours_ = !tvm_.parse(text, parsed.line);
    if (!last_was_ours_) {
      parsed.is_json = true;
    } else if (!tried_ours) {
      parsed = parse(text);
    }
    return parsed;
  }

  Parsed parse_mending(std::string_view text) {
    Parsed parsed = parse_json(text);
    if (parsed.is_json || !(trimmed(text).starts_with('{') || trimmed(text).starts_with('['))) return parsed;
    straight_ = text.find('"') == std::string_view::npos ? with_straight_quotes(text) : std::string(text);
    Parsed mended = parse_json(with_null_for_non_finite(straight_));
    mended.line.text = straight_;
    return mended.is_json ? std::move(mended) : std::move(parsed);
  }

  void read(int64_t number, std::string_view text, bool has_newline) {
    visit_parts(
        text, has_newline, [&](std::string_view part) { return parse_mending(part); },
        [&](Parsed& parsed, bool is_ended) { hand_over(number, parsed, is_ended); });
  }

  void hand_over(int64_t number, Parsed& parsed, bool has_newline) {
    if (!parsed.is_json && console_.take(number, parsed.line.text)) {
      recognition_.accept();
      return;
    }
    parsed.line.number = number;
    recognition_.note(parsed, has_newline);
    visit_(parsed.line);
    tvm_.recycle(parsed.line);
  }

  const std::function<void(const LogLine&)>& visit_;
  Recognition recognition_;
  tvm::RecordParser tvm_;
  tvm::ConsoleParser console_;
  bool last_was_ours_ = true;
  std::string straight_;                                 // the last line that was mended
  std::vector<std::pair<int64_t, std::string>> spread_;  // the lines of a pretty-printed record
};

}  // namespace

LogLine parse_line(std::string_view text) { return parse(text).line; }

void read_log(const std::string& path, const std::function<void(const LogLine&)>& visit) {
  if (is_results_file(path)) {
    throw NotALog(path + ": this is not an autotune log, but T4 results or a cache file of Kernel Tuner's",
                  "give it to --learn-from, or to a \"recorded\" task as its \"table\"; analyze, best and "
                  "compare read it too");
  }
  Recognition recognition;
  split_lines(path, Bytes::kAsStored, [&](int64_t number, std::string_view text, bool has_newline) {
    if (trimmed(text).empty()) return;
    visit_parts(text, has_newline, parse, [&](Parsed& parsed, bool is_ended) {
      parsed.line.number = number;
      recognition.note(parsed, is_ended);
      visit(parsed.line);
    });
  });
  recognition.require_log(path, "a log is the file that \"autotune tune --log LOG\" writes");
}

void read_any_log(const std::string& path, const std::function<void(const LogLine&)>& visit) {
  LenientReader reader(visit);
  TextStream stream(path, Bytes::kDecoded);
  const std::optional<int64_t> results_end = read_results(stream, visit);
  if (results_end) reader.accept();
  split_lines(stream, results_end.value_or(1), [&](int64_t number, std::string_view text, bool has_newline) {
    reader.take(number, text, has_newline);
  });
  reader.finish(path);
}

}  // namespace autotune
