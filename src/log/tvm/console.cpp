#include "log/tvm/console.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/text.h"

namespace autotune::tvm {
namespace {

constexpr size_t kLongestEntry = 1 << 16;
constexpr size_t kNowhere = std::string_view::npos;

// In the order of ErrorNo: AutoTVM's names, and auto_scheduler's.
constexpr std::pair<std::string_view, std::string_view> kCodeNames[] = {
    {"NO_ERROR", "NoError"},
    {"INSTANTIATION_ERROR", "InstantiationError"},
    {"COMPILE_HOST", "CompileHostError"},
    {"COMPILE_DEVICE", "CompileDeviceError"},
    {"RUNTIME_DEVICE", "RuntimeDeviceError"},
    {"WRONG_ANSWER", "WrongAnswerError"},
    {"BUILD_TIMEOUT", "BuildTimeoutError"},
    {"RUN_TIMEOUT", "RunTimeoutError"},
    {"UNKNOWN_ERROR", "UnknownError"}};

std::string_view after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  return at == kNowhere ? std::string_view() : text.substr(at + label.size());
}

std::optional<double> take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n:=([,"), text.size()));
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || !std::isfinite(value)) return std::nullopt;
  text.remove_prefix(end - text.begin());
  return value;
}

std::optional<double> number_after(std::string_view text, std::string_view label) {
  text = after(text, label);
  return take_number(text);
}

bool opens_entry(std::string_view text) { return has(text, "FLOPS:") && number_after(text, "No:"); }

ErrorNo code_in(std::string_view entry) {
  const std::optional<double> number = number_after(entry, "error_no");
  for (size_t code = 0; code < std::size(kCodeNames); ++code) {
    if (number == static_cast<double>(code) ||
        after(entry, "MeasureErrorNo.").starts_with(kCodeNames[code].first) ||
        after(entry, "error_type:").starts_with(kCodeNames[code].second))
      return static_cast<ErrorNo>(code);
  }
  return ErrorNo::kUncoded;
}

// Of a traceback, the last line that names an exception.
std::string message_in(std::string_view entry) {
  if (!has(entry, "Traceback")) {
    const std::string_view rest = after(entry, has(entry, "error_msg:") ? "error_msg:" : "costs=(");
    return std::string(trimmed(
        rest.substr(0, std::min({rest.find(", all_cost"), rest.find(",), error_no"), rest.find('\n')}))));
  }
  std::string_view message;
  while (!entry.empty()) {
    const std::string_view line = take_line(entry);
    const std::string_view word = line.substr(0, line.find_first_of(": \t"));
    if (word.ends_with("Error")) message = line;
  }
  return std::string(trimmed(message.substr(0, message.find("[('"))));
}

Outcome outcome_in(std::string_view entry) {
  const ErrorNo code = code_in(entry);
  std::string_view costs = after(entry, has(entry, "costs=") ? "costs=" : "(cost:");
  Seconds sum = 0;
  int count = 0;
  for (std::optional<double> cost; (cost = take_number(costs)); ++count) sum += *cost;
  // A line that was cut short may still have its time.
  if (sum > 0 && (code == ErrorNo::kNone || code == ErrorNo::kUncoded)) return Timing{{sum / count}};
  return Failure{code == ErrorNo::kNone ? ErrorNo::kUncoded : code, Blame::kConfig, message_in(entry)};
}

}  // namespace

bool ConsoleParser::take(int64_t number, std::string_view text) {
  if (opens_entry(text)) {
    end_entry();
    entry_ = Entry{number, std::string(text)};
    is_console_ = true;
    return true;
  }
  if (entry_ && entry_->text.size() < kLongestEntry) entry_->text.append("\n").append(text);
  if (const std::optional<double> id = number_after(text, "Next ID:")) {
    end_entry();
    task_ = fmt::format("task {}", *id);
    is_console_ = true;
  }
  if (has(text, "programs to measure") || has(text, "[ Measure ]") || has(text, "Current/Best:"))
    is_console_ = true;
  if (is_console_) take_marks(number, trimmed(text));
  if (const std::optional<double> duration = number_after(text, "Time elapsed for measurement"))
    end_round(duration);
  return is_console_;
}

void ConsoleParser::finish() {
  end_entry();
  end_round(std::nullopt);
}

void ConsoleParser::end_entry() {
  if (!entry_) return;
  const std::string_view text = entry_->text;
  // AutoTVM names no task, but counts from 1 in each.
  if (!has(text.substr(0, text.find('\n')), "results:")) {
    const double number = number_after(text, "No:").value_or(0);
    if (runs_ == 0 || number <= last_entry_number_) ++runs_;
    last_entry_number_ = number;
    task_ = fmt::format("run {}", runs_);
  }
  visit_(
      line_of(entry_->line, LineKind::kRecord, outcome_in(text), number_after(text, "all_cost").value_or(0)));
  entry_.reset();
}

// A '.' is a build and a '*' a run; a 'T' or an 'E' after it is its failure. Other output may follow at once.
void ConsoleParser::take_marks(int64_t number, std::string_view text) {
  std::string_view marks = text.substr(0, std::min(text.find_first_not_of(".*TE"), text.find("Time")));
  const std::string_view rest = text.substr(marks.size());
  if (!rest.empty() && !rest.starts_with("Time") && !rest.starts_with("==") && !rest.starts_with("--"))
    return;
  for (; !marks.empty(); marks.remove_prefix(1)) {
    const bool is_run = marks[0] == '*';
    const char sign = marks.size() > 1 ? marks[1] : ' ';
    if (!is_run && marks[0] != '.') continue;
    if (sign == 'T' || sign == 'E') {
      const ErrorNo timed_out = is_run ? ErrorNo::kRunTimeout : ErrorNo::kBuildTimeout;
      const ErrorNo failed = is_run ? ErrorNo::kDeviceRun : ErrorNo::kHostCompile;
      round_.push_back(
          line_of(number, LineKind::kMark, Failure{sign == 'T' ? timed_out : failed, Blame::kConfig}, 0));
    } else if (is_run) {
      round_.push_back(line_of(number, LineKind::kMark, Timing(), 0));
    }
  }
}

void ConsoleParser::end_round(std::optional<Seconds> duration) {
  if (duration && !round_.empty()) cost_of_a_mark_ = *duration / static_cast<double>(round_.size());
  for (LogLine& mark : round_) {
    std::get<TrialRecord>(mark.record.value()).all_cost = cost_of_a_mark_;
    visit_(mark);
  }
  round_.clear();
}

LogLine ConsoleParser::line_of(int64_t number, LineKind kind, Outcome outcome, Seconds all_cost) const {
  return {.number = number,
          .kind = kind,
          .record = TrialRecord{.task = task_,
                                .name = task_,
                                .config = Json::object(),
                                .outcome = std::move(outcome),
                                .all_cost = all_cost},
          .format = LogFormat::kConsole};
}

}  // namespace autotune::tvm
