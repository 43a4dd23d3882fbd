#include "tune/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "support/text.h"

namespace autotune {
namespace {

constexpr Seconds kRedrawEvery = 0.2;
// In a pipe the lines thin out, so that a run of hours does not write thousands.
constexpr Seconds kPlainLineEvery = 5;
constexpr double kPlainLineGrowth = 0.1;

// The titles, the two lines under the table, and the line that the cursor rests on.
constexpr size_t kLinesBesideTasks = 4;
constexpr size_t kColumnsBesideName = 52;
constexpr size_t kShortestName = 8;

constexpr std::string_view kBold = "\x1b[1m";
constexpr std::string_view kCyan = "\x1b[36m";
constexpr std::string_view kPlain = "\x1b[0m";
// A line that wrapped, as one with double-width characters can, would upset the count of lines to erase.
constexpr std::string_view kWrapOff = "\x1b[?7l";
constexpr std::string_view kWrapOn = "\x1b[?7h";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Screen screen_of(std::FILE* out) {
  Screen screen{.colour = variable("NO_COLOR").empty()};
  if (winsize size{}; ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0) {
    screen.rows = size.ws_row;
    screen.columns = size.ws_col;
  }
  return screen;
}

// Of valid UTF-8.
std::string clipped(const std::string& text, size_t characters) {
  size_t end = 0;
  for (; end < text.size() && characters > 0; --characters)
    end += utf8_length(std::string_view(text).substr(end));
  return text.substr(0, end);
}

// The active task and those that weigh most, in the workload's order.
std::vector<size_t> tasks_to_show(const std::vector<TaskSummary>& tasks, size_t active, size_t room) {
  std::vector<size_t> shown(tasks.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](size_t i) {
    return std::pair(i == active, static_cast<double>(tasks[i].count) * tasks[i].seconds.value_or(0));
  });
  shown.resize(std::min(room, shown.size()));
  std::ranges::sort(shown);
  return shown;
}

}  // namespace

std::vector<std::string> live_lines(const Summary& summary, size_t active, const std::string& status,
                                    const Screen& screen) {
  if (screen.rows < kLinesBesideTasks + 2) return {clipped(status, screen.columns)};
  const size_t room = screen.rows - kLinesBesideTasks;
  const size_t name_width = std::max(screen.columns, kColumnsBesideName + kShortestName) - kColumnsBesideName;
  const std::vector<size_t> shown =
      tasks_to_show(summary.tasks, active, summary.tasks.size() > room ? room - 1 : room);

  std::vector<TaskSummary> rows;
  for (const size_t i : shown) {
    rows.push_back(summary.tasks[i]);
    rows.back().name = clipped(printable(rows.back().name), name_width);
  }
  std::vector<std::string> lines = task_table(rows).lines();
  if (rows.size() < summary.tasks.size()) {
    lines.push_back(fmt::format("... and {} more", summary.tasks.size() - rows.size()));
  }
  lines.push_back(latency_text(summary));
  lines.push_back(status);
  for (std::string& line : lines) line = clipped(line, screen.columns);

  if (screen.colour) {
    const auto paint = [](std::string& line, std::string_view style) {
      line.insert(0, style).append(kPlain);
    };
    paint(lines.front(), kBold);
    paint(lines[1 + (std::ranges::find(shown, active) - shown.begin())], kCyan);
  }
  return lines;
}

Progress::Progress(std::FILE* out)
    : out_(out), live_(isatty(fileno(out)) != 0 && variable("TERM") != "dumb") {}

void Progress::show(const Summary& summary, size_t active, const std::string& status) {
  if (!live_) {
    next_due_ = summary.elapsed + std::max(kPlainLineEvery, kPlainLineGrowth * summary.elapsed);
    write(fmt::format("{}; {}\n", status, latency_text(summary)));
    return;
  }
  next_due_ = summary.elapsed + kRedrawEvery;
  const std::vector<std::string> lines = live_lines(summary, active, status, screen_of(out_));
  write(fmt::format("{}{}{}\n{}", erasure(), kWrapOff, joined(lines, "\n"), kWrapOn));
  lines_shown_ = lines.size();
}

void Progress::note(const std::string& text) {
  erase();
  write(printable(text) + "\n");
}

void Progress::note_verdict(const Whole& whole) {
  erase();
  if (whole.model) write(verdict_text(*whole.model));
}

void Progress::erase() {
  write(erasure());
  lines_shown_ = 0;
  if (live_) next_due_ = 0;
}

std::string Progress::erasure() const {
  return lines_shown_ > 0 ? fmt::format("\r\x1b[{}A\x1b[J", lines_shown_) : "";
}

// A failure is ignored: progress that cannot be shown is no reason to stop.
void Progress::write(const std::string& text) {
  std::fputs(text.c_str(), out_);
  std::fflush(out_);
}

}  // namespace autotune
