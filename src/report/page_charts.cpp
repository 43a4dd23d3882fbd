#include "report/page_charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "ir/sizes_text.h"
#include "report/page_markup.h"
#include "support/text.h"

namespace autotune {
namespace {

// The plot of a small chart.
constexpr double kLeft = 56;
constexpr double kRight = 226;
constexpr double kTop = 9;
constexpr double kBottom = 58;

constexpr double kTimelineWidth = 1000;
constexpr double kTimelineHeight = 80;
constexpr double kLeastMark = 4;  // so that a few trials among a million still show

std::string label_ending_at(double x, double y, const std::string& markup) {
  return fmt::format(R"(<text class="end" x="{}" y="{}">{}</text>)", x, y, markup);
}

std::string small_chart_start(const std::string& description) {
  return fmt::format(
      R"(<svg viewBox="0 0 230 78" role="img" aria-label="{}"><path class="axis" d="M{} {}V{}H{}"/>)",
      description, kLeft, kTop - 5, kBottom + 5, kRight);
}

double timeline_x(int64_t trial, const Timeline& timeline) {
  return kTimelineWidth * html::fraction(static_cast<double>(trial), static_cast<double>(timeline.trials));
}

// Failures stand on the axis, where their heights are easiest to compare.
std::string column(const Timeline& timeline, size_t position) {
  const Histogram& bucket = timeline.buckets[position];
  const int64_t before = timeline.width * static_cast<int64_t>(position);
  const double left = timeline_x(before, timeline);
  const double right = timeline_x(before + bucket.trials(), timeline);
  std::string tip = fmt::format("Trials {} to {}", before + 1, before + bucket.trials());
  std::string bars;
  double top = 0;
  for (size_t code = 0; code < Histogram::kCodes; ++code) {
    if (bucket.counts[code] == 0) continue;
    const double height =
        kTimelineHeight * static_cast<double>(bucket.counts[code]) / static_cast<double>(bucket.trials());
    bars += fmt::format(R"(<rect class="{}" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"/>)",
                        html::colour_of(code), left, top, right - left + 0.02, height);
    tip += fmt::format("; {}: {}", name_of(static_cast<ErrorNo>(code)), bucket.counts[code]);
    top += height;
  }
  return fmt::format("<g><title>{}</title>{}</g>\n", tip, bars);
}

}  // namespace

std::string curve_chart(const TaskHistory& task) {
  const Seconds first = task.steps.front().seconds;
  const Seconds best = task.steps.back().seconds;
  std::string path;
  for (const TaskHistory::Improvement& step : task.steps) {
    const double x =
        kLeft + (kRight - kLeft) * static_cast<double>(step.trial - 1) / static_cast<double>(task.trials);
    const double y =
        kBottom - (kBottom - kTop) * html::fraction(std::log(step.seconds / best), std::log(first / best));
    path += fmt::format("{}{:.1f}{}{:.1f}", path.empty() ? 'M' : 'H', x, path.empty() ? ' ' : 'V', y);
  }
  std::string svg =
      small_chart_start(fmt::format("From {} to {}", format_seconds(first), format_seconds(best)));
  svg += fmt::format(R"(<path d="{}H{}"/>)", path, kRight);
  if (first > best) svg += label_ending_at(kLeft - 5, kTop + 4, format_seconds(first));
  return svg + label_ending_at(kLeft - 5, kBottom + 4, format_seconds(best)) +
         label_ending_at(kRight, kBottom + 18, counted(task.trials, "trial")) + "</svg>";
}

std::string speed_chart(const SizeSpeeds& task) {
  constexpr double kRadius = 3;
  constexpr size_t kMostPoints = 64;
  const auto entries = std::span(task.entries).first(std::min(task.entries.size(), kMostPoints));
  const auto log_work = [](const SizeSpeeds::Entry& entry) {
    return std::log(std::max(static_cast<double>(entry.time->work), 1.0));
  };
  const auto untuned = [](const SizeSpeeds::Entry& entry) {
    return entry.time->flops / *entry.default_seconds / 1e9;
  };
  double top = 0;
  for (const SizeSpeeds::Entry& entry : entries)
    top = std::max({top, entry.gflops().value_or(0), entry.default_seconds ? untuned(entry) : 0});
  const double least = log_work(entries.front());
  const auto height = [&](double gflops) {
    return kBottom + 5 - (kBottom + 5 - kTop) * html::fraction(gflops, top);
  };

  std::string line;
  std::string default_line;
  std::string points;
  for (const SizeSpeeds::Entry& entry : entries) {
    const double share = html::fraction(log_work(entry) - least, log_work(entries.back()) - least);
    const double x = kLeft + kRadius + (kRight - kLeft - 2 * kRadius) * share;
    const double gflops = entry.gflops().value_or(0);
    const char move = line.empty() ? 'M' : 'L';
    line += fmt::format("{}{:.1f} {:.1f}", move, x, height(gflops));
    if (entry.default_seconds)
      default_line += fmt::format("{}{:.1f} {:.1f}", move, x, height(untuned(entry)));
    points +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}: {}, {} GFLOP/s</title></circle>)", x,
                    height(gflops), kRadius, html::escaped(sizes_text(entry.time->sizes)),
                    format_seconds(entry.time->seconds), format_number(gflops));
  }
  const auto values = [](const SizeSpeeds::Entry& entry) {
    std::vector<std::string> numbers;
    for (const auto& size : entry.time->sizes) numbers.push_back(std::to_string(size.second));
    return html::escaped(joined(numbers, ", "), 14);
  };
  return small_chart_start(fmt::format("Up to {} GFLOP/s", format_number(top))) +
         fmt::format(R"(<path class="untuned" d="{}"/><path d="{}"/>{}<text x="{}" y="{}">{}</text>)",
                     default_line, line, points, kLeft, kBottom + 18, values(entries.front())) +
         label_ending_at(kRight, kBottom + 18, values(entries.back())) +
         label_ending_at(kLeft - 5, kTop + 4, format_number(top)) +
         label_ending_at(kLeft - 5, kBottom + 4, "0") + "</svg>";
}

std::string timeline_chart(const Timeline& timeline, int64_t marked, std::string_view label) {
  const double above = marked > 0 ? 30 : 0;
  std::string svg = fmt::format(R"(<svg viewBox="0 {} {} {}" role="img" aria-label="Trials by error code">)",
                                0 - above, kTimelineWidth, above + kTimelineHeight + 18);
  for (size_t position = 0; position < timeline.buckets.size(); ++position) svg += column(timeline, position);
  svg += fmt::format(R"(<text y="{0}">trial 1</text><text class="end" x="{1}" y="{0}">trial {2}</text>)",
                     kTimelineHeight + 14, kTimelineWidth, timeline.trials);
  if (marked > 0) {
    const double right = kTimelineWidth - 1;
    const double left = std::min(timeline_x(timeline.trials - marked, timeline), right - kLeastMark);
    svg += fmt::format(
        R"(<path class="alarm" d="M{0:.1f} -2V-9H{1}V-2"/><text class="alarm end" x="{1}" y="-15">{2}</text>)",
        left, right, label);
  }
  return svg + "</svg>\n";
}

}  // namespace autotune
