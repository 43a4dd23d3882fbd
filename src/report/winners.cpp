#include "report/winners.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "report/omissions.h"
#include "report/size_speeds.h"
#include "space/named_config.h"
#include "support/table.h"
#include "support/text.h"
#include "task/task_math.h"

namespace autotune {
namespace {

using Group = std::vector<Winner>;  // of one target

// Times multiplied by counts.
struct Total {
  Seconds seconds = 0;
  std::optional<Seconds> default_seconds = 0;  // nothing unless every task has one
};

std::vector<Group> by_target(const std::vector<Winner>& winners) {
  std::vector<Group> groups;
  for (const Winner& winner : winners) {
    const auto group = std::ranges::find(groups, winner.standing->target(),
                                         [](const Group& each) { return each.front().standing->target(); });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(winner);
  }
  return groups;
}

const std::string& target_of(const Group& group) { return group.front().standing->target(); }

// The tasks that every target has, since only over those can totals be compared. Each group gets them
// in the same order and with the same counts.
std::vector<Group> shared_tasks(std::vector<Group> groups, const Logs& logs) {
  for (Group& group : groups) group = without_slower_rivals(group, logs);
  std::vector<Group> shared(groups.size());
  for (const Winner& first : groups.front()) {
    Group row;
    for (const Group& group : groups) {
      const auto twin = std::ranges::find(
          group, logs.operation_of(*first.standing),
          [&](const Winner& each) -> const std::string& { return logs.operation_of(*each.standing); });
      if (twin != group.end()) row.push_back({first.name, first.count, twin->standing, twin->best});
    }
    if (row.size() < groups.size()) continue;
    for (size_t i = 0; i < row.size(); ++i) shared[i].push_back(row[i]);
  }
  return shared;
}

std::set<const Standing*> in_total(const std::vector<Winner>& winners, const Logs& logs) {
  std::set<const Standing*> standings;
  for (const Winner& winner : without_slower_rivals(winners, logs)) standings.insert(winner.standing);
  return standings;
}

Total total_of(const Group& group, const Logs& logs) {
  Total total;
  for (const Winner& winner : without_slower_rivals(group, logs)) {
    const auto count = static_cast<double>(winner.count);
    total.seconds += count * winner.best->seconds();
    const std::optional<Seconds> untuned = winner.standing->default_seconds();
    if (!untuned) total.default_seconds.reset();
    if (total.default_seconds) *total.default_seconds += count * *untuned;
  }
  return total;
}

std::optional<double> gflops_of(const Winner& winner) {
  if (winner.standing->flops() <= 0) return std::nullopt;
  return winner.standing->flops() / winner.best->seconds() / 1e9;
}

// The results of kernels that are reported in another version, or at other sizes.
std::vector<const Standing*> earlier_versions(const Winners& winners, const Logs& logs) {
  std::map<std::pair<std::string, std::string>, std::string> reported;  // keys, by name and target
  for (const Winner& winner : winners.found)
    reported[{winner.name, winner.standing->target()}] = winner.standing->task();
  for (const MissingTask& task : winners.missing) reported[{task.name, task.target}] = "";
  std::vector<const Standing*> earlier = winners.retired;
  for (const Standing& standing : logs.standings.all()) {
    const auto found = reported.find({standing.name(), standing.target()});
    if (logs.standings.is_superseded(standing) && standing.best() != nullptr && found != reported.end() &&
        found->second != standing.task())
      earlier.push_back(&standing);
  }
  return earlier;
}

Json earlier_json(const Standing& standing, const Logs& logs) {
  const Result& best = *standing.best();
  return Json::object({{"name", standing.name()},
                       {"task", standing.task()},
                       {"target", standing.target()},
                       {"config", best.config},
                       {"seconds", best.seconds()},
                       {"file", logs.paths[best.place().log]},
                       {"line", best.place().line}});
}

Json winner_json(const Winner& winner, bool is_in_total, const Logs& logs) {
  const Standing& standing = *winner.standing;
  const Result& best = *winner.best;
  Json json = Json::object({{"name", winner.name},
                            {"task", standing.task()},
                            {"target", standing.target()},
                            {"count", winner.count},
                            {"math", name_of(math_in_name(winner.name))},
                            {"config", best.config},
                            {"seconds", best.seconds()},
                            {"default_seconds", standing.default_seconds()},
                            {"gflops", gflops_of(winner)},
                            {"file", logs.paths[best.place().log]},
                            {"line", best.place().line}});
  const ForeignTask* foreign = logs.foreign(standing);
  if (foreign != nullptr && !foreign->template_name.empty())
    json.set("template", foreign->template_name).set("in_total", is_in_total);
  return with_size_speeds(std::move(json), size_speeds_of(winner.name, standing, &best), logs);
}

Json missing_json(const MissingTask& task) {
  return Json::object({{"name", task.name},
                       {"task", task.task},
                       {"target", task.target.empty() ? Json() : Json(task.target)},
                       {"status", task.is_stale ? "stale" : "missing"},
                       {"reason", task.reason}});
}

Json totals_json(const Winners& winners, const Logs& logs) {
  const std::vector<Group> groups = by_target(winners.found);
  Json totals = Json::array();
  if (groups.empty()) return totals;
  const std::vector<Group> shared = shared_tasks(groups, logs);
  for (size_t i = 0; i < groups.size(); ++i) {
    const Total total = total_of(groups[i], logs);
    Json models = Json::array();
    for (const Omissions& each : omissions_of(winners, target_of(groups[i]))) models.push_back(to_json(each));
    totals.push_back(Json::object({{"target", target_of(groups[i])},
                                   {"tasks", groups[i].size()},
                                   {"seconds", total.seconds},
                                   {"default_seconds", total.default_seconds},
                                   {"shared_tasks", shared[i].size()},
                                   {"shared_seconds", total_of(shared[i], logs).seconds},
                                   {"models", models}}));
  }
  return totals;
}

std::string group_text(const Group& group, const Logs& logs) {
  Table table({{"task", Table::Align::kLeft},
               {"count"},
               {"best"},
               {"GFLOP/s"},
               {"gain"},
               {"line"},
               {"config", Table::Align::kLeft}});
  const std::set<const Standing*> summed = in_total(group, logs);
  for (const Winner& winner : group) {
    const Result& best = *winner.best;
    const std::optional<double> gflops = gflops_of(winner);
    table.add({winner.name, summed.contains(winner.standing) ? std::to_string(winner.count) : "-",
               format_seconds(best.seconds()), gflops ? format_number(*gflops) : "-",
               gain_text(best.seconds(), winner.standing->default_seconds()), logs.line_name(best.place()),
               config_text(best.config)});
  }
  const Total total = total_of(group, logs);
  table.add({"total", "", format_seconds(total.seconds), "", gain_text(total.seconds, total.default_seconds),
             "", ""});
  const char* rivals =
      summed.size() < group.size()
          ? "A row with no count has a faster rival template for its operator, and is not in the total.\n"
          : "";
  return fmt::format("Target {}\n{}{}", printable(target_of(group)), table.text(), rivals);
}

std::string omissions_lines(const Winners& winners, const Group& group) {
  std::string text;
  for (const Omissions& each : omissions_of(winners, target_of(group))) {
    if (const std::string line = to_text(each); !line.empty()) text += line + "\n";
  }
  return text;
}

std::string side_by_side_text(const std::vector<Group>& groups, const Logs& logs) {
  const std::vector<Group> shared = shared_tasks(groups, logs);
  const bool comparable = !shared.front().empty();
  Seconds fastest = total_of(shared.front(), logs).seconds;
  for (const Group& group : shared) fastest = std::min(fastest, total_of(group, logs).seconds);
  Table table({{"target", Table::Align::kLeft},
               {"tasks"},
               {"total"},
               {"on " + counted(std::ssize(shared.front()), "shared task")},
               {"relative"}});
  for (size_t i = 0; i < groups.size(); ++i) {
    const Seconds seconds = total_of(shared[i], logs).seconds;
    table.add({target_of(groups[i]), std::to_string(groups[i].size()),
               format_seconds(total_of(groups[i], logs).seconds), comparable ? format_seconds(seconds) : "-",
               comparable ? format_number(seconds / fastest) + "x" : "-"});
  }
  return "Totals side by side\n" + table.text();
}

std::string missing_text(const std::vector<MissingTask>& missing) {
  Table table({{"task", Table::Align::kLeft},
               {"status", Table::Align::kLeft},
               {"target", Table::Align::kLeft},
               {"why", Table::Align::kLeft}});
  for (const MissingTask& task : missing) {
    table.add({task.name, task.is_stale ? "stale" : "missing", task.target.empty() ? "-" : task.target,
               task.reason});
  }
  return "No valid result, so in no total\n" + table.text();
}

std::string earlier_runs_text(const std::vector<Winner>& winners, const Logs& logs) {
  Table table({{"task", Table::Align::kLeft}, {"best"}, {"line"}, {"target", Table::Align::kLeft}});
  for (const Winner& winner : winners) {
    table.add({winner.name, format_seconds(winner.best->seconds()), logs.line_name(winner.best->place()),
               winner.standing->target()});
  }
  return "Of an earlier run of a model and not of its latest, so in no total\n" + table.text();
}

std::string earlier_text(const std::vector<const Standing*>& earlier, const Logs& logs) {
  constexpr size_t kMostShown = 20;
  Table table({{"task", Table::Align::kLeft}, {"best"}, {"line"}, {"config", Table::Align::kLeft}});
  for (const Standing* standing : std::span(earlier).last(std::min(earlier.size(), kMostShown))) {
    const Result& best = *standing->best();
    table.add({standing->name(), format_seconds(best.seconds()), logs.line_name(best.place()),
               config_text(best.config)});
  }
  const std::string more = earlier.size() > kMostShown ? fmt::format("and {} more; --json lists them all\n",
                                                                     earlier.size() - kMostShown)
                                                       : "";
  const size_t old_log = earlier.back()->best()->place().log;
  const std::string command =
      old_log + 1 < logs.paths.size()
          ? printable(shell_word(logs.paths[old_log]) + " " + shell_word(logs.paths.back()))
          : "OLD NEW, with each version in a log of its own";
  return fmt::format(
      "Passed over as an earlier version (another source, definition, compiler or header)\n{}{}"
      "To set two versions side by side: autotune compare {}\n",
      table.text(), more, command);
}

}  // namespace

std::string why_no_winner(const Standing& standing) {
  if (std::optional<std::string> dispute = standing.dispute()) return std::move(*dispute);
  return standing.last_failure() ? "every trial failed"
                                 : "none of its measured configs is in the space any more";
}

std::vector<Winner> without_slower_rivals(const std::vector<Winner>& winners, const Logs& logs) {
  std::vector<Winner> fastest;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const Winner& winner : winners) {
    const auto [found, is_new] = positions.try_emplace(
        {logs.operation_of(*winner.standing), winner.standing->target()}, fastest.size());
    if (is_new) fastest.push_back(winner);
    if (winner.best->seconds() < fastest[found->second].best->seconds()) fastest[found->second] = winner;
  }
  return fastest;
}

Winners winners_of(const Logs& logs) {
  Winners winners;
  for (const TunedModel& model : logs.models) {
    std::erase_if(winners.models, [&](const TunedModel& earlier) {
      return earlier.name == model.name && earlier.target == model.target;
    });
    winners.models.push_back(model);
  }
  std::set<std::pair<std::string, std::string>> untried;
  for (const Standing& standing : logs.standings.all()) {
    if (logs.standings.is_retired(standing)) {
      if (standing.best() != nullptr) winners.retired.push_back(&standing);
    } else if (logs.standings.is_superseded(standing)) {
      const std::string& latest = *logs.standings.latest_kernel(standing);
      if (logs.standings.find(latest, standing.target()) == nullptr &&
          untried.emplace(latest, standing.target()).second)
        winners.missing.push_back(
            {standing.name(), latest, standing.target(), true, "only an earlier version was tried"});
    } else if (logs.is_of_earlier_run(standing.task(), standing.target())) {
      if (standing.best() != nullptr)
        winners.of_earlier_runs.push_back({standing.name(), standing.count(), &standing, standing.best()});
    } else if (standing.best() != nullptr) {
      winners.found.push_back({standing.name(), standing.count(), &standing, standing.best()});
    } else {
      winners.missing.push_back(
          {standing.name(), standing.task(), standing.target(), false, why_no_winner(standing)});
    }
  }
  return winners;
}

Json to_json(const Winners& winners, const Logs& logs) {
  Json tasks = Json::array();
  const std::set<const Standing*> summed = in_total(winners.found, logs);
  for (const Winner& winner : winners.found)
    tasks.push_back(winner_json(winner, summed.contains(winner.standing), logs));
  for (const Winner& winner : winners.of_earlier_runs)
    tasks.push_back(winner_json(winner, false, logs).set("in_total", false));
  Json earlier = Json::array();
  for (const Standing* standing : earlier_versions(winners, logs))
    earlier.push_back(earlier_json(*standing, logs));
  Json missing = Json::array();
  for (const MissingTask& task : winners.missing) missing.push_back(missing_json(task));
  Json json = Json::object({{"tasks", std::move(tasks)},
                            {"missing", std::move(missing)},
                            {"earlier_versions", std::move(earlier)},
                            {"totals", totals_json(winners, logs)}});
  logs.add_skipped_to(json);
  return json;
}

std::string to_text(const Winners& winners, const Logs& logs) {
  const std::vector<Group> groups = by_target(winners.found);
  std::vector<std::string> sections;
  bool omits = false;
  for (const Group& group : groups) {
    const std::string omissions = omissions_lines(winners, group);
    std::vector<SizeSpeeds> speeds;
    for (const Winner& winner : group)
      speeds.push_back(size_speeds_of(winner.name, *winner.standing, winner.best));
    sections.push_back(group_text(group, logs) + omissions + size_speeds_text(speeds, logs));
    omits |= !omissions.empty();
  }
  if (groups.size() > 1)
    sections.push_back(side_by_side_text(groups, logs) +
                       (omits ? "What is said under each target's total holds here too.\n" : ""));
  if (!winners.missing.empty()) sections.push_back(missing_text(winners.missing));
  if (!winners.of_earlier_runs.empty()) sections.push_back(earlier_runs_text(winners.of_earlier_runs, logs));
  if (const auto earlier = earlier_versions(winners, logs); !earlier.empty())
    sections.push_back(earlier_text(earlier, logs));
  return sections.empty() ? "There are no trials.\n" : joined(sections, "\n");
}

}  // namespace autotune
