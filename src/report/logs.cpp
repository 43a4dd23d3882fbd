#include "report/logs.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <utility>

#include "log/tvm/records.h"
#include "report/earlier_runs.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxWarnings = 10;

void note_target(const std::string& target, Logs& logs) {
  if (std::ranges::find(logs.targets, target) == logs.targets.end()) logs.targets.push_back(target);
}

void note_task(const Standing& standing, const LogLine& line, Logs& logs) {
  note_target(standing.target(), logs);
  if (line.format == LogFormat::kOurs) return;
  ForeignTask task{line.format, line.template_name, line.operation, line.is_named_after_file};
  if (line.tvm_task != nullptr) {
    task.template_name = line.tvm_task->op.template_name;
    task.operation = line.tvm_task->op.operation;
  }
  logs.foreign_tasks.try_emplace(standing.task(), std::move(task));
}

void add_record(const LogLine& line, Place place, Logs& logs, EarlierRuns& earlier_runs) {
  const Record& record = line.record.value();
  const size_t known = logs.standings.all().size();
  logs.standings.add(record, place);
  if (logs.standings.all().size() > known) note_task(logs.standings.all().back(), line, logs);
  const auto* run = std::get_if<RunRecord>(&record);
  if (run == nullptr || !run->reached_device()) return;
  logs.last_run.insert_or_assign(run->target, *run);
  std::optional<TunedModel> model = tuned_model(run->workload, run->target);
  earlier_runs.add(*run, model.has_value());
  if (model) {
    std::erase_if(logs.models, [&](const TunedModel& earlier) {
      return earlier.name == model->name && earlier.target == model->target && earlier.tasks == model->tasks;
    });
    logs.models.push_back(std::move(*model));
  }
}

std::string text_member(const Json& object, std::string_view key) {
  const Json* member = object.find(key);
  return member != nullptr && member->is_string() ? member->as_string() : "";
}

}  // namespace

std::optional<TunedModel> tuned_model(const Json& workload, const std::string& target) {
  const std::optional<ModelScope> scope = scope_in(text_member(workload, "description"));
  const Json* tasks = workload.find("tasks");
  if (!scope || tasks == nullptr || !tasks->is_array()) return std::nullopt;
  TunedModel model{text_member(workload, "name"), target, *scope};
  for (const Json& task : tasks->as_array()) model.tasks.push_back(text_member(task, "name"));
  return model;
}

const ForeignTask* Logs::foreign(const Standing& standing) const {
  const auto found = foreign_tasks.find(standing.task());
  return found != foreign_tasks.end() ? &found->second : nullptr;
}

const std::string& Logs::operation_of(const Standing& standing) const {
  const ForeignTask* task = foreign(standing);
  return task != nullptr && !task->operation.empty() ? task->operation : standing.task();
}

std::vector<std::string> Logs::size_flags_for(const std::string& model_path) const {
  const std::string stem = std::filesystem::path(model_path).stem().string();
  const bool is_named = std::ranges::count(models, stem, &TunedModel::name) > 0;
  for (const TunedModel& model : models | std::views::reverse) {
    if (!is_named || model.name == stem) return model.scope.size_flags;
  }
  return {};
}

std::string Logs::line_name(Place place) const {
  if (paths.size() == 1) return std::to_string(place.line);
  return fmt::format("{}:{}", paths[place.log], place.line);
}

std::string Logs::warnings() const {
  std::string text;
  for (size_t i = 0; i < std::min(skipped.size(), kMaxWarnings); ++i) {
    const SkippedLine& line = skipped[i];
    text +=
        fmt::format("autotune: warning: {}: line {} was not read: {}\n",
                    printable(display_name(paths[line.place.log])), line.place.line, printable(line.problem));
  }
  if (skipped.size() > kMaxWarnings) {
    text +=
        fmt::format("autotune: warning: and {} more; --json lists them all\n", skipped.size() - kMaxWarnings);
  }
  return text;
}

void Logs::add_skipped_to(Json& report) const {
  Json unreadable = Json::array();
  Json newer = Json::array();
  Json details = Json::array();
  for (const SkippedLine& line : skipped) {
    if (line.kind == LineKind::kNewerVersion) {
      newer.push_back(line.place.line);
    } else if (line.kind != LineKind::kUnknownType) {
      unreadable.push_back(line.place.line);
    }
    details.push_back(
        Json::object({{"file", paths[line.place.log]}, {"line", line.place.line}, {"reason", line.problem}}));
  }
  report.set("unreadable_lines", std::move(unreadable)).set("newer_version_lines", std::move(newer));
  report.set("skipped", std::move(details));
}

Logs read_logs(const std::vector<std::string>& paths,
               const std::function<void(Place, const LogLine&)>& visit) {
  Logs logs{.paths = paths};
  EarlierRuns earlier_runs;
  for (size_t log = 0; log < paths.size(); ++log) {
    bool is_console = false;
    read_any_log(paths[log], [&](const LogLine& line) {
      const Place place{log, line.number};
      logs.has_tvm_lines = logs.has_tvm_lines || is_tvms(line.format);
      if (is_results(line.format)) logs.results_files.insert(log);
      // The text before the first sign of it was ordinary output too.
      if (line.format == LogFormat::kConsole && !std::exchange(is_console, true))
        std::erase_if(logs.skipped, [&](const SkippedLine& skipped) { return skipped.place.log == log; });
      if (line.kind == LineKind::kRecord) {
        // TVM has no finals, so only a leader can matter.
        if (line.tvm_task == nullptr || line.tvm_task->latest_leads)
          add_record(line, place, logs, earlier_runs);
      } else if (!line.problem.empty()) {
        logs.skipped.push_back({place, line.kind, line.problem});
      }
      if (visit) visit(place, line);
    });
  }
  logs.of_earlier_runs = earlier_runs.tasks();
  return logs;
}

}  // namespace autotune
