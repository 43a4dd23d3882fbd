#include "report/size_speeds.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/sizes_text.h"
#include "space/named_config.h"
#include "support/table.h"
#include "support/text.h"

namespace autotune {
namespace {

Json with_winner(Json json, const Result& result, const Logs& logs) {
  return json.set("config", result.config)
      .set("file", logs.paths[result.place().log])
      .set("line", result.place().line);
}

}  // namespace

std::optional<double> SizeSpeeds::Entry::gflops() const {
  if (time->flops <= 0) return std::nullopt;
  return time->flops / time->seconds / 1e9;
}

SizeSpeeds size_speeds_of(std::string name, const Standing& standing, const Result* best) {
  SizeSpeeds speeds{.name = std::move(name)};
  if (best == nullptr || best->by_size().empty()) return speeds;
  std::vector<const Result*> ranking = standing.ranking();
  ranking.erase(ranking.begin(), std::ranges::find(ranking, best));
  speeds.intervals = intervals_of(ranking);
  const Result* untuned = standing.default_result();
  const bool has_default = untuned != nullptr && are_timed_alike(untuned->by_size(), best->by_size());
  for (size_t i = 0; i < best->by_size().size(); ++i) {
    const Result* serving = best;
    for (const WorkInterval& interval : speeds.intervals) {
      if (interval.least_work <= best->by_size()[i].work) serving = interval.result;
    }
    speeds.entries.push_back({&serving->by_size()[i], serving,
                              has_default ? std::optional(untuned->by_size()[i].seconds) : std::nullopt});
  }
  return speeds;
}

std::string gain_text(Seconds seconds, std::optional<Seconds> default_seconds) {
  return default_seconds ? format_number(*default_seconds / seconds) + "x" : "-";
}

Json with_size_speeds(Json task, const SizeSpeeds& speeds, const Logs& logs) {
  if (speeds.entries.empty()) return task;
  Json by_size = Json::array();
  for (const SizeSpeeds::Entry& entry : speeds.entries) {
    const SizeTime& time = *entry.time;
    by_size.push_back(with_winner(Json::object({{"sizes", Json::Object(time.sizes.begin(), time.sizes.end())},
                                                {"work", time.work},
                                                {"weight", time.weight},
                                                {"seconds", time.seconds},
                                                {"default_seconds", entry.default_seconds},
                                                {"gflops", entry.gflops()}}),
                                  *entry.result, logs));
  }
  Json intervals = Json::array();
  for (const auto& [least_work, result] : speeds.intervals)
    intervals.push_back(with_winner(Json::object({{"least_work", least_work}}), *result, logs));
  return task.set("by_size", std::move(by_size)).set("intervals", std::move(intervals));
}

std::string size_speeds_text(const std::vector<SizeSpeeds>& tasks, const Logs& logs) {
  if (std::ranges::all_of(tasks, [](const SizeSpeeds& task) { return task.entries.empty(); })) return {};
  Table table({{"task", Table::Align::kLeft},
               {"sizes", Table::Align::kLeft},
               {"time"},
               {"GFLOP/s"},
               {"gain"},
               {"line"},
               {"config", Table::Align::kLeft}});
  for (const SizeSpeeds& task : tasks) {
    const Result* above = nullptr;
    for (const SizeSpeeds::Entry& entry : task.entries) {
      const Seconds seconds = entry.time->seconds;
      const std::optional<double> gflops = entry.gflops();
      table.add({above == nullptr ? task.name : "", sizes_text(entry.time->sizes), format_seconds(seconds),
                 gflops ? format_number(*gflops) : "-", gain_text(seconds, entry.default_seconds),
                 logs.line_name(entry.result->place()),
                 entry.result == above ? "the same" : config_text(entry.result->config)});
      above = entry.result;
    }
  }
  return "\nSpeed by size. Above, these tasks' times are geometric means over their sizes.\n" + table.text();
}

}  // namespace autotune
