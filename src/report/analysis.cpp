#include "report/analysis.h"

#include <fmt/core.h>

#include <span>

#include "report/size_speeds.h"
#include "support/table.h"
#include "support/text.h"

namespace autotune {
namespace {

std::vector<size_t> codes_in(const Histogram& histogram) {
  std::vector<size_t> codes;
  for (size_t code = 0; code < histogram.counts.size(); ++code) {
    if (histogram.counts[code] > 0) codes.push_back(code);
  }
  return codes;
}

std::string label_of(size_t code) {
  return code == static_cast<size_t>(ErrorNo::kUncoded) ? "failed" : std::to_string(code);
}

std::string meaning_of(size_t code) { return std::string(name_of(static_cast<ErrorNo>(code))); }

std::optional<Seconds> best_seconds(const TaskTally& task, const TargetTally& target, const Logs& logs) {
  return logs.standings.find(task.task, target.target)->best_seconds();
}

SizeSpeeds speeds_in(const TaskTally& task, const TargetTally& target, const Logs& logs) {
  const Standing& standing = *logs.standings.find(task.task, target.target);
  return size_speeds_of(task.name, standing, standing.best());
}

Json histogram_json(const Histogram& histogram) {
  Json json = Json::object();
  for (const size_t code : codes_in(histogram)) json.set(label_of(code), histogram.counts[code]);
  return json;
}

Json seconds_lost_json(const Histogram& histogram) {
  Json json = Json::object();
  for (const size_t code : codes_in(histogram)) {
    if (code != 0) json.set(label_of(code), histogram.seconds[code]);
  }
  return json;
}

Json with_place(Json json, const char* key, Place place, const Logs& logs) {
  return json.set(key, place.line).set("file", logs.paths[place.log]);
}

std::string next_step(const Verdict& verdict, const Logs& logs) {
  if (!verdict.example || logs.paths[verdict.example->log] == "-") return verdict.next_step;
  return fmt::format("{} To see one failure whole: autotune replay {} --line {}", verdict.next_step,
                     logs.paths[verdict.example->log], verdict.example->line);
}

Json verdict_json(const Verdict& verdict, const Logs& logs) {
  Json json = Json::object({{"kind", name_of(verdict.kind)},
                            {"message", verdict.message},
                            {"next_step", next_step(verdict, logs)}});
  return verdict.since ? with_place(json, "since_line", *verdict.since, logs) : json;
}

void add_evidence(Json& report, const Analysis& analysis) {
  Json causes = Json::array();
  for (const Cause& cause : analysis.tally.ranked_causes()) {
    const Json json = Json::object(
        {{"error_no",
          cause.error_no == ErrorNo::kUncoded ? Json("failed") : Json(static_cast<int>(cause.error_no))},
         {"message", cause.example},
         {"trials", cause.trials},
         {"seconds", cause.seconds}});
    causes.push_back(with_place(json, "first_line", cause.first, analysis.logs));
  }
  Json streaks = Json::array();
  for (const TargetTally& target : analysis.tally.targets) {
    for (const Streak& streak : target.telling_streaks()) {
      const Json json =
          Json::object({{"target", target.target}, {"trials", streak.length}, {"seconds", streak.seconds}});
      streaks.push_back(with_place(json, "since_line", streak.start, analysis.logs));
    }
  }
  Json rules = Json::array();
  for (const FailureRule& rule : analysis.verdict.rules) rules.push_back(to_json(rule));
  report.set("seconds_lost", seconds_lost_json(analysis.tally.histogram))
      .set("causes", causes)
      .set("streaks", streaks)
      .set("rules", rules);
}

std::string histogram_text(const Histogram& histogram) {
  constexpr double kBarWidth = 30;
  Table table({{"error_no"},
               {"meaning", Table::Align::kLeft},
               {"trials"},
               {"time"},
               {"share"},
               {"", Table::Align::kLeft}});
  for (const size_t code : codes_in(histogram)) {
    const double share =
        static_cast<double>(histogram.counts[code]) / static_cast<double>(histogram.trials());
    table.add({label_of(code), meaning_of(code), std::to_string(histogram.counts[code]),
               format_seconds(histogram.seconds[code]), format_number(100 * share) + "%",
               std::string(static_cast<size_t>(kBarWidth * share), '#')});
  }
  return table.text();
}

std::string causes_text(const Tally& tally, const Logs& logs) {
  constexpr size_t kMostShown = 10;
  const std::vector<Cause> causes = tally.ranked_causes();
  if (causes.empty()) return {};
  Table table({{"trials"}, {"time"}, {"error_no"}, {"first line"}, {"cause", Table::Align::kLeft}});
  for (const Cause& cause : std::span(causes).first(std::min(causes.size(), kMostShown))) {
    table.add({std::to_string(cause.trials), format_seconds(cause.seconds),
               label_of(static_cast<size_t>(cause.error_no)), logs.line_name(cause.first), cause.example});
  }
  return table.text() + (causes.size() > kMostShown
                             ? fmt::format("and {} more causes\n\n", causes.size() - kMostShown)
                             : "\n");
}

// Streaks and rules, a line each.
std::string patterns_text(const Analysis& analysis) {
  std::string text;
  for (const TargetTally& target : analysis.tally.targets) {
    for (const Streak& streak : target.telling_streaks()) {
      text += printable(fmt::format("{} failures in a row from line {}, in {}, cost {}", streak.length,
                                    analysis.logs.line_name(streak.start), counted(streak.tasks, "task"),
                                    format_seconds(streak.seconds))) +
              "\n";
    }
  }
  for (const FailureRule& rule : analysis.verdict.rules) text += printable(to_text(rule)) + "\n";
  return text.empty() ? text : text + "\n";
}

// One column for each code that occurs on the target.
std::string tasks_text(const TargetTally& target, const Logs& logs) {
  const std::vector<size_t> codes = codes_in(target.histogram);
  std::vector<Table::Column> columns = {{"task", Table::Align::kLeft}, {"trials"}};
  for (const size_t code : codes) columns.push_back({fmt::format("{} {}", label_of(code), meaning_of(code))});
  columns.push_back({"best"});
  Table table(columns);
  std::vector<SizeSpeeds> speeds;
  for (const TaskTally& task : target.tasks) {
    const char* remark = task.is_superseded                                 ? " (earlier version)"
                         : logs.is_of_earlier_run(task.task, target.target) ? " (earlier run)"
                                                                            : "";
    std::vector<std::string> cells = {task.name + remark, std::to_string(task.histogram.trials())};
    for (const size_t code : codes) cells.push_back(std::to_string(task.histogram.counts[code]));
    const std::optional<Seconds> best = best_seconds(task, target, logs);
    cells.push_back(best ? format_seconds(*best) : "-");
    table.add(cells);
    speeds.push_back(speeds_in(task, target, logs));
  }
  const std::string heading =
      target.target.empty() ? "" : fmt::format("Target {}\n", printable(target.target));
  return heading + table.text() + size_speeds_text(speeds, logs);
}

}  // namespace

Analysis analyze(const std::vector<std::string>& paths,
                 const std::function<void(const TrialRecord&)>& visit) {
  Analysis analysis;
  Tally marks;
  analysis.logs = read_logs(paths, [&](Place place, const LogLine& line) {
    if (!line.record) return;
    if (line.kind == LineKind::kMark) {
      marks.add(*line.record, place);
      return;
    }
    analysis.tally.add(*line.record, place, line.format);
    if (const auto* trial = std::get_if<TrialRecord>(&*line.record); trial != nullptr && visit) visit(*trial);
  });
  analysis.tally.settle(analysis.logs.standings);
  // Marks cover all of a run, and entries only what ran in debug mode.
  analysis.verdict =
      judge(marks.histogram.trials() > analysis.tally.histogram.trials() ? marks : analysis.tally);
  const std::optional<Place>& example = analysis.verdict.example;
  if (example && analysis.logs.results_files.contains(example->log)) {
    advise_on_results(analysis.verdict);
  } else if (analysis.logs.has_tvm_lines) {
    advise_on_tvm(analysis.verdict);
  }
  return analysis;
}

Json to_json(const Analysis& analysis) {
  Json tasks = Json::array();
  for (const TargetTally& target : analysis.tally.targets) {
    for (const TaskTally& task : target.tasks) {
      Json entry = Json::object({{"name", task.name},
                                 {"task", task.task},
                                 {"target", target.target},
                                 {"trials", task.histogram.trials()},
                                 {"error_no", histogram_json(task.histogram)},
                                 {"wrong_answers", task.wrong_answers.size()},
                                 {"earlier_version", task.is_superseded},
                                 {"earlier_run", analysis.logs.is_of_earlier_run(task.task, target.target)},
                                 {"best_seconds", best_seconds(task, target, analysis.logs)}});
      tasks.push_back(
          with_size_speeds(std::move(entry), speeds_in(task, target, analysis.logs), analysis.logs));
    }
  }
  Json json = Json::object({{"records", analysis.tally.histogram.trials()},
                            {"error_no", histogram_json(analysis.tally.histogram)},
                            {"wrong_answers", analysis.tally.wrong_answers()},
                            {"tasks", std::move(tasks)},
                            {"verdict", verdict_json(analysis.verdict, analysis.logs)}});
  add_evidence(json, analysis);
  analysis.logs.add_skipped_to(json);
  return json;
}

std::string to_text(const Analysis& analysis) {
  const auto& [logs, tally, verdict] = analysis;
  std::string text = counted(tally.histogram.trials(), "trial");
  if (!logs.skipped.empty()) text += fmt::format("; {} not read", counted(std::ssize(logs.skipped), "line"));
  text += "\n\n";
  if (!tally.targets.empty()) text += histogram_text(tally.histogram) + "\n";
  for (const TargetTally& target : tally.targets) text += tasks_text(target, logs) + "\n";
  text += causes_text(tally, logs) + patterns_text(analysis);
  const std::string since = verdict.since ? " since line " + logs.line_name(*verdict.since) : "";
  text += printable(fmt::format("Verdict: {}{}. {}", name_of(verdict.kind), since, verdict.message)) + "\n";
  return verdict.next_step.empty() ? text : text + printable("Next: " + next_step(verdict, logs)) + "\n";
}

}  // namespace autotune
