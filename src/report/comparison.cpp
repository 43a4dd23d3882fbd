#include "report/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "report/winners.h"
#include "support/table.h"
#include "support/text.h"

namespace autotune {
namespace {

using Pair = Comparison::Pair;
using Section = Comparison::Section;
using Side = Comparison::Side;

// A task as one log has it on one target.
struct Entrant {
  std::string identity;  // by which it is paired
  Side side;
  int64_t last_trial = 0;
  bool is_named_after_file = false;
  std::string kernel_name;  // of a cache's task: its name without the problem size
};

Side side_of(const Standing& standing, const Logs& logs) {
  if (logs.standings.is_superseded(standing))
    return {&standing, nullptr, "only an earlier version was tried"};
  return {&standing, standing.best(), standing.best() == nullptr ? why_no_winner(standing) : ""};
}

int64_t last_trial_of(const Standing& standing, const Tally& tally) {
  const auto target = std::ranges::find(tally.targets, standing.target(), &TargetTally::target);
  if (target == tally.targets.end() || !target->task_positions.contains(standing.task())) return 0;
  return target->tasks[target->task_positions.at(standing.task())].last_trial;
}

// Where a log has several definitions under one name, the latest stands for it.
std::vector<Entrant> entrants_of(const Analysis& analysis, const std::optional<std::string>& target) {
  const Logs& logs = analysis.logs;
  const auto recency = [&](const Entrant& each) {
    return std::pair(!logs.standings.is_superseded(*each.side.standing), each.last_trial);
  };
  std::vector<Entrant> entrants;
  std::map<std::string, size_t> positions;
  for (const Standing& standing : logs.standings.all()) {
    if (standing.target() != target || logs.standings.is_retired(standing)) continue;
    const ForeignTask* foreign = logs.foreign(standing);
    // The names that we make up for TVM's tasks leave out such things as padding.
    const bool is_made_up = foreign != nullptr && foreign->is_from_tvm();
    const bool is_cached = foreign != nullptr && foreign->format == LogFormat::kKernelTuner;
    const Entrant entrant{standing.name() + (is_made_up ? "\n" + logs.operation_of(standing) : ""),
                          side_of(standing, logs), last_trial_of(standing, analysis.tally),
                          foreign != nullptr && foreign->is_named_after_file,
                          is_cached ? standing.name().substr(0, standing.name().rfind('[')) : ""};
    const auto [found, is_new] = positions.try_emplace(entrant.identity, entrants.size());
    if (is_new) entrants.push_back(entrant);
    if (recency(entrant) > recency(entrants[found->second])) entrants[found->second] = entrant;
  }
  return entrants;
}

// A kernel that a cache has at only one size meets a task of its plain name.
void drop_lone_sizes(std::vector<Entrant>& entrants, const std::vector<Entrant>& others) {
  const auto others_have = [&](const std::string& name) {
    return std::ranges::count(others, name, &Entrant::identity) > 0;
  };
  for (Entrant& each : entrants) {
    if (!each.kernel_name.empty() && !others_have(each.identity) && others_have(each.kernel_name) &&
        std::ranges::count(entrants, each.kernel_name, &Entrant::kernel_name) == 1)
      each.identity = each.kernel_name;
  }
}

std::vector<Pair> pair_tasks(std::vector<Entrant> olds, std::vector<Entrant> news) {
  if (olds.size() == 1 && news.size() == 1 && (olds[0].is_named_after_file || news[0].is_named_after_file))
    return {
        {(news[0].is_named_after_file ? olds : news)[0].side.standing->name(), olds[0].side, news[0].side}};
  drop_lone_sizes(olds, news);
  drop_lone_sizes(news, olds);
  std::vector<Pair> pairs;
  std::map<std::string, size_t> positions;
  for (const Entrant& each : olds) {
    positions.emplace(each.identity, pairs.size());
    pairs.push_back({each.side.standing->name(), each.side, {.reason = "the new log does not have it"}});
  }
  for (const Entrant& each : news) {
    if (const auto found = positions.find(each.identity); found != positions.end()) {
      pairs[found->second].new_side = each.side;
    } else {
      pairs.push_back({each.side.standing->name(), {}, each.side});
    }
  }
  return pairs;
}

// From 0, for nothing in common, to kSameTarget.
constexpr int kSameTarget = 4;
int likeness_of(std::string_view a, std::string_view b) {
  const auto kind = [](std::string_view target) { return target.substr(0, target.find_first_of("/ ")); };
  if (a == b) return kSameTarget;
  if (chip_in(a) == chip_in(b)) return 3;
  if (kind(a) != kind(b)) return 0;
  return a.ends_with("/cold") == b.ends_with("/cold") ? 2 : 1;
}

std::vector<Section> pair_targets(const std::vector<std::string>& olds, std::vector<std::string> news) {
  std::vector<Section> sections;
  for (const std::string& target : olds) sections.push_back({.old_target = target});
  for (int likeness = kSameTarget; likeness >= 0; --likeness) {
    for (size_t i = 0; i < olds.size(); ++i) {
      const auto twin = std::ranges::find(
          news, likeness, [&](const std::string& each) { return likeness_of(olds[i], each); });
      if (sections[i].new_target || twin == news.end()) continue;
      sections[i].new_target = *twin;
      news.erase(twin);
    }
  }
  for (const std::string& target : news) sections.push_back({.new_target = target});
  return sections;
}

std::vector<std::string> targets_holding(const std::string& text, const Logs& logs) {
  std::vector<std::string> targets = logs.targets;
  std::erase_if(targets,
                [&](const std::string& target) { return !has(lower_case(target), lower_case(text)); });
  return targets;
}

std::string_view status_of_pair(const Pair& pair, std::optional<double> limit) {
  // So that a task which is slower by just the limit passes, however its times were rounded.
  constexpr double kRounding = 1e-12;
  const std::optional<double> ratio = pair.ratio();
  if (!ratio && pair.old_side.best != nullptr && pair.new_side.best != nullptr) return "incomparable";
  if (!ratio) return pair.is_lost() ? "lost" : pair.new_side.best != nullptr ? "new" : "failed";
  const double most = 1 + limit.value_or(0) + kRounding;
  return *ratio > most ? "slower" : *ratio < 1 / most ? "faster" : "same";
}

int64_t count_with(std::string_view status, const Comparison& comparison) {
  int64_t count = 0;
  for (const Section& section : comparison.sections) {
    count += std::ranges::count(section.pairs, status,
                                [&](const Pair& pair) { return status_of_pair(pair, comparison.limit); });
  }
  return count;
}

Json seconds_json(const Side& side) { return side.best != nullptr ? Json(side.best->seconds()) : Json(); }
Json config_json(const Side& side) { return side.best != nullptr ? side.best->config : Json(); }
std::string seconds_text(const Side& side) {
  return side.best != nullptr ? format_seconds(side.best->seconds()) : "-";
}

std::string remark_on(const Pair& pair) {
  if (pair.new_side.best == nullptr) return pair.new_side.reason;
  if (pair.old_side.best == nullptr)
    return pair.old_side.reason.empty() ? "" : "in the old log, " + pair.old_side.reason;
  if (!pair.ratio()) return "timed at other sizes";
  return pair.old_side.best->config == pair.new_side.best->config ? "" : "another config wins";
}

std::string heading_of(const Section& section) {
  if (section.old_target == section.new_target) return "Target " + section.old_target.value();
  if (!section.new_target) return fmt::format("Target {}, only in the old log", section.old_target.value());
  if (!section.old_target) return fmt::format("Target {}, only in the new log", *section.new_target);
  return fmt::format("Target {} in the old log, and {} in the new", *section.old_target, *section.new_target);
}

std::string section_text(const Section& section, std::optional<double> limit) {
  Table table({{"task", Table::Align::kLeft},
               {"old"},
               {"new"},
               {"ratio"},
               {"status", Table::Align::kLeft},
               {"", Table::Align::kLeft}});
  for (const Pair& pair : section.pairs) {
    const std::optional<double> ratio = pair.ratio();
    table.add({pair.name, seconds_text(pair.old_side), seconds_text(pair.new_side),
               ratio ? format_number(*ratio) + "x" : "-", std::string(status_of_pair(pair, limit)),
               remark_on(pair)});
  }
  return printable(heading_of(section)) + "\n" + table.text();
}

std::string summary_line(const Comparison& comparison) {
  std::vector<std::string> parts;
  for (const std::string_view status :
       {"slower", "faster", "same", "lost", "new", "failed", "incomparable"}) {
    if (const int64_t count = count_with(status, comparison); count > 0)
      parts.push_back(fmt::format("{} {}", count, status));
  }
  if (parts.empty()) return "There are no trials.\n";
  std::string text = "Tasks: " + joined(parts, ", ") + ".";
  if (comparison.limit)
    text += fmt::format(" Times within {:g}% count as the same.", 100 * *comparison.limit);
  return text + "\n";
}

}  // namespace

std::optional<double> Comparison::Pair::ratio() const {
  if (old_side.best == nullptr || new_side.best == nullptr) return std::nullopt;
  if (!are_timed_alike(old_side.best->by_size(), new_side.best->by_size())) return std::nullopt;
  return new_side.best->seconds() / old_side.best->seconds();
}

bool Comparison::has_regression() const {
  return limit && count_with("slower", *this) + count_with("lost", *this) > 0;
}

Comparison compare(const Analysis& old_log, const Analysis& new_log, const CompareOptions& options) {
  Comparison comparison{pair_targets(targets_holding(options.target, old_log.logs),
                                     targets_holding(options.target, new_log.logs)),
                        options.limit};
  for (Section& section : comparison.sections) {
    section.pairs =
        pair_tasks(entrants_of(old_log, section.old_target), entrants_of(new_log, section.new_target));
    const auto target = std::ranges::find(new_log.tally.targets, section.new_target, &TargetTally::target);
    if (target != new_log.tally.targets.end()) comparison.wrong_answers += target->wrong_answers();
  }
  return comparison;
}

Json to_json(const Comparison& comparison) {
  Json tasks = Json::array();
  for (const Section& section : comparison.sections) {
    for (const Pair& pair : section.pairs) {
      Json task = Json::object({{"name", pair.name},
                                {"old_seconds", seconds_json(pair.old_side)},
                                {"new_seconds", seconds_json(pair.new_side)},
                                {"ratio", pair.ratio()},
                                {"status", status_of_pair(pair, comparison.limit)},
                                {"old_target", section.old_target},
                                {"new_target", section.new_target},
                                {"old_config", config_json(pair.old_side)},
                                {"new_config", config_json(pair.new_side)}});
      if (pair.new_side.best == nullptr) task.set("reason", pair.new_side.reason);
      tasks.push_back(std::move(task));
    }
  }
  return Json::object({{"tasks", std::move(tasks)},
                       {"fail_over", comparison.limit},
                       {"wrong_answers", comparison.wrong_answers}});
}

std::string to_text(const Comparison& comparison) {
  std::string text;
  for (const Section& section : comparison.sections) text += section_text(section, comparison.limit) + "\n";
  text += summary_line(comparison);
  if (comparison.wrong_answers == 0) return text;
  return text + fmt::format("The new log has {}; \"autotune analyze\" says more.\n",
                            counted(comparison.wrong_answers, "wrong answer"));
}

}  // namespace autotune
