#include "tune/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/sizes_text.h"
#include "space/named_config.h"
#include "support/diagnostics.h"
#include "support/text.h"

namespace autotune {
namespace {

struct Totals {
  Seconds best = 0;
  Seconds with_defaults = 0;  // a task whose default failed counts with its best
};

Totals totals_of(const Summary& summary) {
  Totals totals;
  for (const TaskSummary& task : summary.tasks) {
    if (!task.seconds) continue;
    totals.best += static_cast<double>(task.count) * *task.seconds;
    totals.with_defaults += static_cast<double>(task.count) * task.default_seconds.value_or(*task.seconds);
  }
  return totals;
}

bool has_result(const Summary& summary) { return summary.missing().size() < summary.tasks.size(); }

std::string total_text(const Summary& summary) {
  if (!has_result(summary)) return "no result so far";
  const size_t measured = summary.tasks.size() - summary.missing().size();
  const size_t all = std::max(summary.tasks.size(), summary.whole.tasks);
  const bool is_latency = !summary.whole.model || summary.whole.model->estimates_latency();
  const Totals totals = totals_of(summary);
  return fmt::format("{} {}{}, {}x as fast as the defaults",
                     is_latency ? "estimated latency" : "sum of the tasks (not the model's latency)",
                     format_seconds(totals.best),
                     measured < all ? fmt::format(" for {} of {} tasks", measured, all) : "",
                     format_number(totals.with_defaults / totals.best));
}

std::string measured_text(const MeasuredLatency& measured) {
  return fmt::format("measured latency{}: {} untuned, {} tuned, {}x as fast{}\n",
                     measured.sizes.empty() ? "" : " at " + sizes_text(measured.sizes),
                     format_seconds(measured.untuned_seconds), format_seconds(measured.seconds),
                     format_number(measured.untuned_seconds / measured.seconds),
                     measured.fused_groups > 0
                         ? fmt::format("; {} of steps fused", counted(measured.fused_groups, "group"))
                         : "");
}

Json measured_json(const MeasuredLatency& measured) {
  return Json::object({{"seconds", measured.seconds},
                       {"untuned_seconds", measured.untuned_seconds},
                       {"fused", measured.fused_groups},
                       {"sizes", Json::Object(measured.sizes.begin(), measured.sizes.end())}});
}

std::optional<double> gflops_of(const TaskSummary& task) {
  return task.seconds ? std::optional(task.flops / *task.seconds / 1e9) : std::nullopt;
}

std::string exhaustion_text(const TaskSummary& task) {
  return task.duplicates == 0 ? "the space is exhausted: every config has been tried"
                              : fmt::format("the space is exhausted: {} gave the same code as another",
                                            counted(task.duplicates, "more config"));
}

// For tasks whose knobs are the user's own.
std::string findings_text(const TaskSummary& task) {
  std::string text;
  const auto say = [&](const std::string& finding) { text += printable(task.name + ": " + finding) + "\n"; };
  if (task.has_own_knobs && task.seconds && !task.config.as_object().empty())
    say("the best is " + config_text(task.config));
  if (task.has_own_knobs && task.is_exhausted) say(exhaustion_text(task));
  if (task.dispute) {
    say(*task.dispute);
  } else if (task.wrong > 0) {
    say(counted(task.wrong, "config") + " gave a wrong answer; \"autotune analyze\" has the details");
  }
  return text;
}

std::string named_text(const std::vector<NamedTrial>& named) {
  if (named.empty()) return {};
  Table table(
      {{"task", Table::Align::kLeft}, {"named config", Table::Align::kLeft}, {"time", Table::Align::kLeft}});
  for (const NamedTrial& trial : named) {
    const auto* failure = std::get_if<Failure>(&trial.outcome);
    table.add({trial.task, config_text(trial.config),
               failure != nullptr
                   ? fmt::format("{}: {}", name_of(failure->error_no), telling_line(failure->message))
                   : format_seconds(std::get<Timing>(trial.outcome).seconds())});
  }
  return table.text() + "\n";
}

Json named_json(const std::vector<NamedTrial>& named) {
  Json all = Json::array();
  for (const NamedTrial& trial : named) {
    const auto* timing = std::get_if<Timing>(&trial.outcome);
    all.push_back(Json::object({{"name", trial.task},
                                {"config", trial.config},
                                {"error_no", static_cast<int>(error_no_of(trial.outcome))},
                                {"seconds", timing != nullptr ? Json(timing->seconds()) : Json()}}));
  }
  return all;
}

}  // namespace

Whole whole_of(const Workload& workload) { return {workload.tasks.size(), scope_in(workload.description)}; }

std::vector<std::string> Summary::missing() const {
  std::vector<std::string> names;
  for (const TaskSummary& task : tasks) {
    if (!task.seconds) names.push_back(task.name);
  }
  return names;
}

Table task_table(const std::vector<TaskSummary>& tasks) {
  Table table(
      {{"task", Table::Align::kLeft}, {"count"}, {"trials"}, {"failures"}, {"best"}, {"GFLOP/s"}, {"gain"}});
  for (const TaskSummary& task : tasks) {
    const bool comparable = task.seconds && task.default_seconds;
    table.add({task.name, std::to_string(task.count), std::to_string(task.trials),
               std::to_string(task.failures), task.seconds ? format_seconds(*task.seconds) : "-",
               task.seconds && task.flops > 0 ? format_number(*gflops_of(task)) : "-",
               comparable ? format_number(*task.default_seconds / *task.seconds) + "x" : "-"});
  }
  return table;
}

std::string latency_text(const Summary& summary) {
  const std::string omissions =
      has_result(summary) && summary.whole.model ? omissions_text(*summary.whole.model) : "";
  return total_text(summary) + (omissions.empty() ? "" : "; without " + omissions);
}

std::string to_text(const Summary& summary) {
  std::string text = fmt::format("{}{}\n{}\n", named_text(summary.named), task_table(summary.tasks).text(),
                                 total_text(summary));
  if (has_result(summary) && summary.whole.model) {
    if (const std::string caveat = caveat_text(*summary.whole.model, "This figure"); !caveat.empty())
      text += caveat + "\n";
  }
  if (std::ranges::any_of(summary.tasks, [](const TaskSummary& task) { return !task.by_size.empty(); }))
    text +=
        "Where sizes vary, a time is the geometric mean over a few of them; \"autotune best\" has each.\n";
  for (const TaskSummary& task : summary.tasks) text += findings_text(task);
  std::vector<std::string> failed;
  std::vector<std::string> untried;
  for (const TaskSummary& task : summary.tasks) {
    if (!task.seconds) (task.trials > 0 ? failed : untried).push_back(printable(task.name));
  }
  if (!failed.empty()) text += fmt::format("no valid result: {}\n", joined(failed, ", "));
  if (!untried.empty()) text += fmt::format("not tried yet: {}\n", joined(untried, ", "));
  if (summary.measured) text += measured_text(*summary.measured);
  return text + fmt::format("{} in {} on {}\nlog: {}\n", counted(summary.new_trials, "new trial"),
                            format_seconds(summary.elapsed), printable(summary.target),
                            printable(summary.log));
}

Json to_json(const Summary& summary) {
  Json tasks = Json::array();
  for (const TaskSummary& task : summary.tasks) {
    tasks.push_back(Json::object({{"name", task.name},
                                  {"task", task.key},
                                  {"count", task.count},
                                  {"trials", task.trials},
                                  {"failures", task.failures},
                                  {"config", task.config},
                                  {"seconds", task.seconds},
                                  {"default_seconds", task.default_seconds},
                                  {"gflops", gflops_of(task)},
                                  {"wrong", task.wrong},
                                  {"exhausted", task.is_exhausted},
                                  {"dispute", task.dispute}}));
  }
  const Totals totals = totals_of(summary);
  return Json::object({{"log", summary.log},
                       {"target", summary.target},
                       {"new_trials", summary.new_trials},
                       {"elapsed_seconds", summary.elapsed},
                       {"total_seconds", totals.best},
                       {"default_total_seconds", totals.with_defaults},
                       {"tasks", std::move(tasks)},
                       {"named", named_json(summary.named)},
                       {"missing", summary.missing()},
                       {"measured", summary.measured ? measured_json(*summary.measured) : Json()},
                       {"model", summary.whole.model ? to_json(*summary.whole.model) : Json()}});
}

}  // namespace autotune
