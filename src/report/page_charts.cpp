#include "report/page_charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "report/page_markup.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr double kTimelineWidth = 1000;
constexpr double kTimelineHeight = 80;
constexpr double kLeastMark = 4;  // so that a few trials among a million still show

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
  constexpr double kLeft = 56;
  constexpr double kRight = 226;
  constexpr double kTop = 9;
  constexpr double kBottom = 58;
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
  const auto label = [](double x, double y, const std::string& text) {
    return fmt::format(R"(<text class="end" x="{}" y="{}">{}</text>)", x, y, text);
  };
  std::string svg = fmt::format(R"(<svg viewBox="0 0 230 78" role="img" aria-label="From {} to {}">)",
                                format_seconds(first), format_seconds(best));
  svg += fmt::format(R"(<path class="axis" d="M{} {}V{}H{}"/><path d="{}H{}"/>)", kLeft, kTop - 5,
                     kBottom + 5, kRight, path, kRight);
  if (first > best) svg += label(kLeft - 5, kTop + 4, format_seconds(first));
  return svg + label(kLeft - 5, kBottom + 4, format_seconds(best)) +
         label(kRight, kBottom + 18, counted(task.trials, "trial")) + "</svg>";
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
