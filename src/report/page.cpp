#include "report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "ir/sizes_text.h"
#include "report/omissions.h"
#include "report/one_math.h"
#include "report/page_charts.h"
#include "report/page_markup.h"
#include "report/winners.h"
#include "support/files.h"
#include "support/text.h"
#include "task/task_math.h"

namespace autotune {
namespace {

using html::escaped;
using html::note;

constexpr size_t kMostTargets = 8;
constexpr size_t kMostCurves = 12;  // and tasks whose knobs are shown
constexpr size_t kMostRows = 30;
constexpr size_t kMostKnobs = 3;
constexpr size_t kLongText = 2000;

struct TaskView {
  std::string name;  // markup
  const TaskHistory* history = nullptr;
  int64_t count = 1;
  Seconds best = 0;
  bool is_in_total = true;  // no rival template is faster, and it is not counted in another math
  SizeSpeeds speeds;

  Seconds latency() const { return is_in_total ? best * static_cast<double>(count) : 0; }
};

struct TargetView {
  const TargetTally* tally = nullptr;
  const Timeline* timeline = nullptr;
  bool ends_badly = false;
  std::vector<TaskView> tasks;  // those whose present version has a result, the heaviest first
  std::vector<Omissions> omissions;
  int64_t of_earlier_runs = 0;  // the tasks that a model no longer has

  bool estimates_latency() const {
    return std::ranges::all_of(omissions, [](const Omissions& each) {
      return each.scope.estimates_latency() && each.other_tasks == 0;
    });
  }
};

template <typename T>
std::span<const T> at_most(size_t most, const std::vector<T>& all) {
  return std::span(all).first(std::min(all.size(), most));
}

std::string left_out(size_t most, size_t all, std::string_view noun) {
  return all > most ? note(counted(static_cast<int64_t>(all - most), noun) + " not shown.") : "";
}

std::string or_else(const std::string& markup, std::string_view reason) {
  return markup.empty() ? note(reason) : markup;
}

bool ends_badly(const TargetTally& target, const Verdict& verdict) {
  const Streak& last = target.streak;
  if (last.length == 0) return false;
  if (target.histogram.successes() == 0 ||
      (verdict.since && (verdict.since == last.start || verdict.since == last.broke_off)))
    return true;
  return std::ranges::any_of(target.telling_streaks(),
                             [&](const Streak& each) { return each.start == last.start; });
}

// Those that end badly come first, so that the limit does not hide them.
std::vector<TargetView> views_of(const Analysis& analysis, const History& history) {
  std::set<const Standing*> summed;
  Winners winners = winners_of(analysis.logs);
  keep_one_math(winners, Math::kFloat32);
  for (const Winner& winner : without_slower_rivals(winners.found, analysis.logs))
    summed.insert(winner.standing);
  std::vector<TargetView> views;
  for (const TargetTally& target : analysis.tally.targets) {
    const TargetHistory& past = history.targets.at(target.target);
    TargetView view{&target, &past.timeline, ends_badly(target, analysis.verdict)};
    for (const TaskTally& task : target.tasks) {
      const Standing* standing = analysis.logs.standings.find(task.task, target.target);
      const std::optional<Seconds> best = standing->best_seconds();
      const bool is_earlier = analysis.logs.is_of_earlier_run(task.task, target.target);
      view.of_earlier_runs += is_earlier ? 1 : 0;
      if (best && !task.is_superseded && !is_earlier)
        view.tasks.push_back({escaped(task.name), &past.tasks.at(task.task), standing->count(), *best,
                              summed.contains(standing),
                              size_speeds_of(task.name, *standing, standing->best())});
    }
    std::ranges::stable_sort(view.tasks, std::greater(), &TaskView::latency);
    view.omissions = omissions_of(winners, target.target);
    views.push_back(std::move(view));
  }
  std::ranges::stable_sort(views, std::greater(), &TargetView::ends_badly);
  return views;
}

std::string verdict_part(const Analysis& analysis) {
  const Verdict& verdict = analysis.verdict;
  const Logs& logs = analysis.logs;
  const std::string since = verdict.since ? " since line " + escaped(logs.line_name(*verdict.since)) : "";
  std::string markup = fmt::format("<header class=\"{0}\">\n<h1>Verdict: {0}{1}</h1>\n<p>{2}</p>\n",
                                   name_of(verdict.kind), since, escaped(verdict.message, kLongText));
  if (!verdict.next_step.empty()) {
    const std::string example =
        verdict.example ? " One such failure is on line " + escaped(logs.line_name(*verdict.example)) + "."
                        : "";
    markup += fmt::format("<p><b>Next:</b> {}{}</p>\n", escaped(verdict.next_step, kLongText), example);
  }
  std::vector<std::string> names;
  for (const std::string& path : logs.paths) names.push_back(display_name(path));
  std::string source = fmt::format("{} in {}", counted(analysis.tally.histogram.trials(), "trial"),
                                   escaped(joined(names, ", ")));
  if (!logs.skipped.empty())
    source += fmt::format("; {} not read", counted(std::ssize(logs.skipped), "line"));
  return markup + note(source) + "</header>\n";
}

std::string figure_of(const TaskView& task, const std::string& chart) {
  return fmt::format("<figure><figcaption title=\"{0}\">{0}</figcaption>{1}</figure>\n", task.name, chart);
}

std::string curves_part(const TargetView& target) {
  std::string figures;
  for (const TaskView& task : at_most(kMostCurves, target.tasks)) {
    if (task.history->steps.empty()) continue;  // its result is a final's
    figures += figure_of(task, curve_chart(*task.history));
  }
  if (figures.empty()) return note("No trial succeeded.");
  return "<div class=\"curves\">\n" + figures + "</div>\n" +
         left_out(kMostCurves, target.tasks.size(), "lighter task");
}

std::vector<TaskView> ranged_tasks_of(const TargetView& target) {
  std::vector<TaskView> tasks = target.tasks;
  std::erase_if(tasks, [](const TaskView& task) { return task.speeds.entries.empty(); });
  return tasks;
}

std::string speeds_part(const TargetView& target, const Logs& logs) {
  const std::vector<TaskView> tasks = ranged_tasks_of(target);
  if (tasks.empty()) return note("No task with a result has sizes that vary.");
  std::string figures;
  std::string rows;
  for (const TaskView& task : at_most(kMostCurves, tasks)) {
    figures += figure_of(task, speed_chart(task.speeds));
    for (const SizeSpeeds::Entry& entry : at_most(kMostRows, task.speeds.entries)) {
      const Seconds seconds = entry.time->seconds;
      const std::optional<double> gflops = entry.gflops();
      rows += html::row({&entry == task.speeds.entries.data() ? task.name : "",
                         escaped(sizes_text(entry.time->sizes)), format_seconds(seconds),
                         gflops ? format_number(*gflops) : "-", gain_text(seconds, entry.default_seconds),
                         escaped(logs.line_name(entry.result->place()))});
    }
  }
  return "<div class=\"curves\">\n" + figures + "</div>\n" +
         html::table({"Task", "Sizes", "Time", "GFLOP/s", "Gain", "Winner's line"}, rows) +
         left_out(kMostCurves, tasks.size(), "lighter task");
}

std::string timeline_part(const TargetView& target, const Logs& logs) {
  const Streak& streak = target.tally->streak;
  const int64_t marked = target.ends_badly ? streak.length : 0;
  const std::string label = marked == 0
                                ? ""
                                : fmt::format("Ends in {} in a row, from line {}", counted(marked, "failure"),
                                              escaped(logs.line_name(streak.start)));
  std::string legend;
  for (size_t code = 0; code < Histogram::kCodes; ++code) {
    if (target.tally->histogram.counts[code] > 0) legend += html::code_label(code) + " ";
  }
  return timeline_chart(*target.timeline, marked, label) + "<p>" + legend + "</p>\n";
}

std::string latency_part(const TargetView& target) {
  Seconds total = 0;
  for (const TaskView& task : target.tasks) total += task.latency();
  std::string rows;
  for (const TaskView& task : at_most(kMostRows, target.tasks)) {
    if (!task.is_in_total) {
      rows += html::row({task.name, format_seconds(task.best), "-", "-",
                         math_in_name(task.name) == Math::kFloat32 ? "a rival template is faster"
                                                                   : "counted in another math"});
      continue;
    }
    rows +=
        html::row({task.name, format_seconds(task.best), std::to_string(task.count),
                   format_seconds(task.latency()), html::share_bar(html::fraction(task.latency(), total))});
  }
  std::string markup;
  for (const Omissions& each : target.omissions) {
    if (const std::string text = to_text(each); !text.empty())
      markup += "<p>" + escaped(text, kLongText) + "</p>\n";
  }
  markup += html::table({"Task", "Best", "Count", target.estimates_latency() ? "Latency" : "Time",
                         "Share of " + format_seconds(total)},
                        rows) +
            left_out(kMostRows, target.tasks.size(), "lighter task");
  const int64_t earlier = std::ranges::count(target.tally->tasks, true, &TaskTally::is_superseded);
  const int64_t missing =
      std::ssize(target.tally->tasks) - std::ssize(target.tasks) - earlier - target.of_earlier_runs;
  if (missing > 0) markup += note(counted(missing, "task") + " without a result, and so without a share.");
  if (earlier > 0) markup += note(counted(earlier, "earlier version") + " of a kernel left out.");
  if (target.of_earlier_runs > 0)
    markup += note(counted(target.of_earlier_runs, "task") + " of an earlier run of a model left out.");
  return markup;
}

std::string losses_part(const Analysis& analysis) {
  const Histogram& all = analysis.tally.histogram;
  if (all.failures() == 0) return note("No trial failed.");
  // A log that does not say how long its trials took is ranked by their number.
  const bool timed = all.seconds_lost() > 0;
  std::vector<Cause> causes = analysis.tally.ranked_causes();
  std::ranges::stable_sort(causes, std::greater(), &Cause::seconds);
  std::string rows;
  for (const Cause& cause : at_most(kMostRows, causes)) {
    const auto code = static_cast<size_t>(cause.error_no);
    const double share =
        timed ? html::fraction(cause.seconds, all.seconds_lost())
              : html::fraction(static_cast<double>(cause.trials), static_cast<double>(all.failures()));
    rows += html::row(
        {html::code_label(code), cause.example.empty() ? "(no message)" : escaped(cause.example),
         escaped(analysis.logs.line_name(cause.first)), std::to_string(cause.trials),
         timed ? format_seconds(cause.seconds) : "-", html::share_bar(share, html::colour_of(code))});
  }
  const std::string summary =
      timed ? fmt::format("Failures took {} of the trials' {}.", format_seconds(all.seconds_lost()),
                          format_seconds(all.seconds_lost() + all.seconds.front()))
            : "The log does not say how long the failures took, so the shares are of their number.";
  return note(summary) + html::table({"Error", "Cause", "First line", "Trials", "Time", "Share"}, rows) +
         left_out(kMostRows, causes.size(), "smaller cause");
}

std::string knobs_part(const TargetView& target) {
  std::string rows;
  for (const TaskView& task : at_most(kMostCurves, target.tasks)) {
    const std::vector<KnobEffect> effects = task.history->knobs.effects();
    for (const KnobEffect& effect : at_most(kMostKnobs, effects)) {
      rows += html::row({&effect == effects.data() ? task.name : "", escaped(effect.knob),
                         escaped(effect.fastest), escaped(effect.slowest), format_number(effect.ratio) + "x",
                         html::share_bar(effect.explained)});
    }
  }
  return or_else(
      html::table({"Task", "Knob", "Fastest value", "Slowest value", "Ratio", "Variance explained"}, rows),
      "No knob stands out from chance.");
}

std::string rules_part(const std::vector<FailureRule>& rules) {
  if (rules.empty()) return {};
  std::string markup = "<h3>Values that predict a failure</h3>\n";
  for (const FailureRule& rule : at_most(kMostRows, rules))
    markup += "<p>" + escaped(to_text(rule), kLongText) + "</p>\n";
  return markup + left_out(kMostRows, rules.size(), "rule");
}

}  // namespace

std::string to_html(const Analysis& analysis, const History& history) {
  const std::vector<TargetView> targets = views_of(analysis, history);
  const auto for_targets = [&](const auto& part) {
    std::string markup;
    for (const TargetView& target : at_most(kMostTargets, targets)) {
      markup += "<h3>" + escaped(target.tally->target) + "</h3>\n" + part(target);
    }
    return markup + left_out(kMostTargets, targets.size(), "target");
  };

  std::string body = verdict_part(analysis);
  if (!targets.empty()) {
    body += "<h2>Best so far</h2>\n" +
            note("The fastest trial yet, on a log scale. The heaviest tasks come first.") +
            for_targets(curves_part);
    if (std::ranges::any_of(targets,
                            [](const TargetView& target) { return !ranged_tasks_of(target).empty(); })) {
      body += "<h2>Speed by size</h2>\n" +
              note(
                  "GFLOP/s at the sizes that were timed, against their work on a log scale. The dashed line "
                  "is the "
                  "default config's. Elsewhere on this page, such a task's time is a geometric mean over "
                  "these sizes.") +
              for_targets([&](const TargetView& target) { return speeds_part(target, analysis.logs); });
    }
    body += "<h2>Timeline</h2>\n" +
            note("The trials in the log's order. Each column is split by error code.") +
            for_targets([&](const TargetView& target) { return timeline_part(target, analysis.logs); });
    const bool is_latency = std::ranges::all_of(targets, &TargetView::estimates_latency);
    body += fmt::format("<h2>Share of the {}</h2>\n", is_latency ? "latency" : "tasks' time") +
            note("A winner that was timed again has that time here, not its trial's.") +
            for_targets(latency_part);
    body += "<h2>Time lost by cause</h2>\n" + losses_part(analysis);
    body += "<h2>Knobs that matter</h2>\n" +
            note(
                "How much of the variance of log time goes with each knob alone, in the heaviest tasks. A "
                "search does "
                "not sample evenly, so this is no proof of cause.") +
            for_targets(knobs_part) + rules_part(analysis.verdict.rules);
  }
  return html::document(fmt::format("autotune: {}", name_of(analysis.verdict.kind)), body);
}

const FileKind kPageFile{"page", [](const ExistingFile& file) {
                           return file.head.starts_with("<!DOCTYPE html>\n") &&
                                  has(file.head, "\n<title>autotune: ") &&
                                  has(file.head, "content=\"default-src 'none';");
                         }};

}  // namespace autotune
