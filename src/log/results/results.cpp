#include "log/results/results.h"

#include <fmt/core.h>

#include <deque>
#include <filesystem>
#include <utility>

#include "log/python_json.h"
#include "log/results/entries.h"
#include "log/results/scanner.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace autotune {
namespace {

using results::Scanner;

// With its quotes; empty if something else comes next.
std::string take_key(Scanner& scanner) {
  std::string key;
  return scanner.take_value(key) && key.starts_with('"') && scanner.take(':') ? key : std::string();
}

bool starts_results(std::string_view head) {
  head = without_mark(head);
  Scanner scanner([&] { return std::exchange(head, {}); }, "", 1);
  if (!scanner.take('{')) return false;
  bool has_metadata = false;
  std::string value;
  do {
    const std::string key = take_key(scanner);
    // A line of ours has a "cache" too, and where it is torn another line's brace may follow.
    if (key.empty() || key == R"("v")") return false;
    if (key == R"("tune_params_keys")" || (key == R"("results")" && scanner.take('[')) ||
        (key == R"("cache")" && scanner.take('{')))
      return true;
    has_metadata = has_metadata || key == R"("metadata")";
    // A machine's description may be longer than the head.
    if (!scanner.take_value(value)) return has_metadata;
  } while (scanner.take(','));
  return false;
}

Json parse_as_python_writes(const std::string& text) {
  try {
    return Json::parse(text);
  } catch (const InputError&) {
    return Json::parse(with_null_for_non_finite(text));
  }
}

class DocumentReader {
 public:
  // `ordinal` counts the documents in the file.
  DocumentReader(Scanner& scanner, const std::string& path, int ordinal,
                 const std::function<void(const LogLine&)>& visit)
      : scanner_(scanner),
        path_(path),
        visit_(visit),
        header_{.name = name_of_results(path), .key = to_hex(hash_combine(hash_bytes(path), ordinal))} {}

  void read() {
    read_members();
    for (; !held_.empty(); held_.pop_front()) hand_over(held_.front());
    for (const LogLine& final : finals_) visit_(final);
    if (format_ && (trials_ > 0 || first_problem_.empty())) return;
    throw NotALog(
        fmt::format("{}: this is not an autotune log, nor T4 results or a cache file of Kernel Tuner's ({})",
                    display_name(path_), format_ ? first_problem_ : R"(it has no "results" and no "cache")"));
  }

 private:
  struct Entry {
    int64_t line = 0;
    std::string text;
    bool is_whole = true;
  };

  void read_members() {
    scanner_.take('{');
    while (true) {
      skip_commas();
      if (scanner_.take('}')) return;
      const std::string key = take_key(scanner_);
      if (key.empty()) return;
      if (key == R"("results")" && scanner_.take('[')) {
        read_entries(LogFormat::kT4);
      } else if (key == R"("cache")" && scanner_.take('{')) {
        read_entries(LogFormat::kKernelTuner);
      } else {
        read_header_member(key.substr(1, key.size() - 2));
      }
    }
  }

  // A cache has one after its last entry.
  void skip_commas() {
    while (scanner_.take(',')) {
    }
  }

  void read_header_member(const std::string& key) {
    std::string text;
    if (!scanner_.take_value(text)) return;
    if (is_among(key, {"metadata", "device_name", "kernel_name", "problem_size", "tune_params_keys",
                       "tune_params"}))
      header_.members.set(key, within(fmt::format("{}: \"{}\"", display_name(path_), key),
                                      [&] { return parse_as_python_writes(text); }));
  }

  bool is_header_known() const {
    const auto has_member = [&](const char* key) { return header_.members.find(key) != nullptr; };
    if (format_ == LogFormat::kT4) return has_member("metadata");
    return has_member("device_name") && has_member("kernel_name") && has_member("problem_size") &&
           has_member("tune_params_keys");
  }

  void read_entries(LogFormat format) {
    format_ = format;
    const bool is_t4 = format == LogFormat::kT4;
    const bool must_hold = !is_header_known();
    while (true) {
      skip_commas();
      if (scanner_.take(is_t4 ? ']' : '}') || (scanner_.at_end() && !is_t4)) return;
      Entry entry{.line = scanner_.line()};
      // A cache's keys repeat what their entries say.
      entry.is_whole =
          is_t4 || !take_key(scanner_).empty() ? scanner_.take_value(entry.text) : !scanner_.at_end();
      const bool is_last = !entry.is_whole;
      if (must_hold) {
        held_.push_back(std::move(entry));
      } else {
        hand_over(entry);
      }
      if (is_last) return;
    }
  }

  void hand_over(const Entry& entry) {
    LogLine line{.number = entry.line, .kind = LineKind::kUnfinished, .format = format_.value()};
    if (entry.is_whole) {
      convert(entry.text, line);
    } else {
      line.problem = "the file ends before its results do";
    }
    if (line.record) ++trials_;
    if (line.kind == LineKind::kUnreadable && first_problem_.empty())
      first_problem_ = fmt::format("line {}: {}", line.number, line.problem);
    visit_(line);
  }

  void convert(const std::string& text, LogLine& line) {
    try {
      const Json json = parse_as_python_writes(text);
      TrialRecord trial = line.format == LogFormat::kT4 ? from_t4(json, header_) : from_cache(json, header_);
      line.is_named_after_file = trial.task == header_.key;
      line.kind = LineKind::kRecord;
      if (const Json *name = json.find("template"), *operation = json.find("operation");
          line.format == LogFormat::kT4 && name != nullptr && operation != nullptr) {
        line.template_name = name->text();
        line.operation = operation->text();
      }
      if (std::optional<FinalRecord> final = results::final_in_t4(json, trial))
        finals_.emplace_back(line).record = std::move(*final);
      line.record = std::move(trial);
    } catch (const InputError& error) {
      line.kind = LineKind::kUnreadable;
      line.problem = std::string("a damaged result: ") + error.what();
    }
  }

  Scanner& scanner_;
  const std::string& path_;
  const std::function<void(const LogLine&)>& visit_;
  results::Header header_;
  std::optional<LogFormat> format_;
  std::deque<Entry> held_;
  std::vector<LogLine> finals_;  // which must follow all the trials
  int64_t trials_ = 0;
  std::string first_problem_;
};

}  // namespace

std::optional<int64_t> read_results(TextStream& stream, const std::function<void(const LogLine&)>& visit) {
  std::optional<int64_t> line;
  for (int ordinal = 0; starts_results(stream.peek()); ++ordinal) {
    stream.put_back(without_mark(stream.next()));
    Scanner scanner([&] { return stream.next(); }, display_name(stream.path()), line.value_or(1));
    DocumentReader(scanner, stream.path(), ordinal, visit).read();
    stream.put_back(scanner.unread());
    line = scanner.line();
  }
  return line;
}

std::string name_of_results(const std::string& path) {
  std::filesystem::path name = path == "-" ? "results" : path;
  if (name.extension() == ".gz") name = name.stem();
  return name.stem().string();
}

bool is_results_file(const std::string& path) {
  if (std::error_code error; path == "-" || !std::filesystem::is_regular_file(path, error)) return false;
  TextStream stream(path, Bytes::kDecoded);
  return starts_results(stream.peek());
}

}  // namespace autotune
