#include "report/analysis.h"

#include <fmt/core.h>

#include "support/table.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr Table::Align kLeft = Table::Align::kLeft;

std::vector<size_t> codes_in(const Histogram& histogram) {
  std::vector<size_t> codes;
  for (size_t code = 0; code < histogram.counts.size(); ++code) {
    if (histogram.counts[code] > 0) codes.push_back(code);
  }
  return codes;
}

std::string meaning_of(size_t code) { return std::string(name_of(static_cast<ErrorNo>(code))); }

std::optional<Seconds> best_seconds(const TaskTally& task, const TargetTally& target, const Logs& logs) {
  return logs.standings.find(task.task, target.target)->best_seconds();
}

Json histogram_json(const Histogram& histogram) {
  Json json = Json::object();
  for (const size_t code : codes_in(histogram)) json.set(std::to_string(code), histogram.counts[code]);
  return json;
}

Json verdict_json(const Verdict& verdict, const Logs& logs) {
  Json json = Json::object({{"kind", name_of(verdict.kind)}, {"message", verdict.message}});
  if (verdict.since) json.set("since_line", verdict.since->line).set("file", logs.paths[verdict.since->log]);
  return json;
}

std::string histogram_text(const Histogram& histogram) {
  constexpr double kBarWidth = 30;
  Table table({{"error_no"}, {"meaning", kLeft}, {"trials"}, {"share"}, {"", kLeft}});
  for (const size_t code : codes_in(histogram)) {
    const double share =
        static_cast<double>(histogram.counts[code]) / static_cast<double>(histogram.trials());
    table.add({std::to_string(code), meaning_of(code), std::to_string(histogram.counts[code]),
               format_number(100 * share) + "%", std::string(static_cast<size_t>(kBarWidth * share), '#')});
  }
  return table.text();
}

// One column for each code that occurs on the target.
std::string tasks_text(const TargetTally& target, const Logs& logs) {
  const std::vector<size_t> codes = codes_in(target.histogram);
  std::vector<Table::Column> columns = {{"task", kLeft}, {"trials"}};
  for (const size_t code : codes) columns.push_back({fmt::format("{} {}", code, meaning_of(code))});
  columns.push_back({"best"});
  Table table(columns);
  for (const TaskTally& task : target.tasks) {
    std::vector<std::string> cells = {task.name, std::to_string(task.histogram.trials())};
    for (const size_t code : codes) cells.push_back(std::to_string(task.histogram.counts[code]));
    const std::optional<Seconds> best = best_seconds(task, target, logs);
    cells.push_back(best ? format_seconds(*best) : "-");
    table.add(cells);
  }
  return fmt::format("Target {}\n{}", printable(target.target), table.text());
}

}  // namespace

Analysis analyze(const std::vector<std::string>& paths,
                 const std::function<void(const TrialRecord&)>& visit) {
  Analysis analysis;
  analysis.logs = read_logs(paths, [&](Place place, const LogLine& line) {
    const auto* trial = line.record ? std::get_if<TrialRecord>(&*line.record) : nullptr;
    if (trial == nullptr) return;
    analysis.tally.add(*trial, place);
    if (visit) visit(*trial);
  });
  analysis.verdict = judge(analysis.tally);
  return analysis;
}

Json to_json(const Analysis& analysis) {
  Json tasks = Json::array();
  for (const TargetTally& target : analysis.tally.targets) {
    for (const TaskTally& task : target.tasks) {
      tasks.push_back(Json::object({{"name", task.name},
                                    {"task", task.task},
                                    {"target", target.target},
                                    {"trials", task.histogram.trials()},
                                    {"error_no", histogram_json(task.histogram)},
                                    {"best_seconds", best_seconds(task, target, analysis.logs)}}));
    }
  }
  Json json = Json::object({{"records", analysis.tally.histogram.trials()},
                            {"error_no", histogram_json(analysis.tally.histogram)},
                            {"tasks", std::move(tasks)},
                            {"verdict", verdict_json(analysis.verdict, analysis.logs)}});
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
  const std::string since = verdict.since ? " since line " + logs.line_name(*verdict.since) : "";
  return text + printable(fmt::format("Verdict: {}{}. {}", name_of(verdict.kind), since, verdict.message)) +
         "\n";
}

}  // namespace autotune
