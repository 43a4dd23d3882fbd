#include "compile/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "compile/allowed_math.h"
#include "compile/matching.h"
#include "compile/task_space.h"
#include "log/intervals.h"
#include "schedule/algorithms.h"
#include "support/text.h"

namespace autotune::model {
namespace {

int64_t tasks_with_records(const Workload& workload, const std::string& target, const Standings& standings) {
  return std::ranges::count_if(workload.tasks, [&](const Task& task) {
    const Standing* standing = standings.find(task.key, target);
    return standing != nullptr && standing->best() != nullptr;
  });
}

bool is_of_bytes(const Json& task) {
  const Json* dtype = task.find("dtype");
  return dtype != nullptr && (*dtype == Json("int8") || *dtype == Json("uint8"));
}

// A task's name tells its shapes and not its type, so the same model in floats has namesakes.
bool was_tuned_in_float(const Workload& workload, const Records& records) {
  std::set<std::string> integer_tasks;
  for (const Task& task : workload.tasks) {
    if (is_of_bytes(task.definition)) integer_tasks.insert(task.name);
  }
  const auto is_namesake = [&](const Json& task) {
    const Json* name = task.find("name");
    return name != nullptr && name->is_string() && integer_tasks.contains(name->as_string());
  };
  return std::ranges::any_of(records.last_run, [&](const auto& each) {
    const Json* tasks = each.second.workload.find("tasks");
    return tasks != nullptr && tasks->is_array() && std::ranges::any_of(tasks->as_array(), is_namesake) &&
           std::ranges::none_of(tasks->as_array(), is_of_bytes);
  });
}

std::string note_on_other_records(const Workload& workload, const Tuning& tuning, const Records& records) {
  const Standings& standings = records.standings;
  std::set<std::string> targets;
  for (const Standing& standing : standings.all()) targets.insert(standing.target());
  if (targets.empty() || workload.tasks.empty() ||
      tasks_with_records(workload, tuning.identity(), standings) > 0)
    return {};
  std::erase_if(targets, [&](const std::string& target) {
    return tasks_with_records(workload, target, standings) == 0;
  });
  const auto was_tried = [&](const Standing& standing) { return tuning.choices.contains(standing.task()); };
  if (targets.empty()) {
    if (note_on_other_maths(workload, records))
      return fmt::format("tune with --math {}, or give the --math that the log was tuned with",
                         name_of(records.math));
    if (std::ranges::any_of(standings.all(), was_tried))
      return "every trial in the log failed; \"autotune analyze\" says why";
    return was_tuned_in_float(workload, records)
               ? "this model runs in integers, and the log has only float tasks of it, as from an earlier "
                 "version of autotune or before it was quantised; tune it again"
               : "the log has none of this model's tasks; were --shape, --dim and --layout the same?";
  }
  return fmt::format(
      "the log is for {}, and this is {}; give the --target, --device and --threads that it was tuned with",
      joined(std::vector(targets.begin(), targets.end()), " and "), tuning.identity());
}

void note_wrong_configs(const Standings& standings, Tuning& tuning) {
  for (const Standing& standing : standings.all()) {
    const auto choice = tuning.choices.find(standing.task());
    if (choice == tuning.choices.end()) continue;
    for (const Disqualified& each : standing.disqualified()) {
      if (each.space_version == 0 || each.space_version == kSpaceVersion)
        choice->second.wrong.push_back(each.config);
    }
  }
}

void refuse_wrong_defaults(const Workload& workload, const Tuning& tuning) {
  std::string list;
  for (const Task& task : workload.tasks) {
    const Choice& choice = tuning.choices.at(task.key);
    if (choice.config || choice.wrong.empty()) continue;
    const auto space = space_of(task, tuning.device, tuning.cache, tuning.rounding);
    if (choice.is_wrong(*space, space->default_point())) list += "\n  " + printable(task.name);
  }
  if (list.empty()) return;
  throw NoValidKernel(
      "the log holds the default kernel of these tasks as wrong, and has no right one:" + list,
      "\"autotune analyze\" shows the wrong answers; \"autotune resume\" may find a right kernel");
}

}  // namespace

bool Choice::is_wrong(const Space& space, const Point& member) const {
  return std::ranges::any_of(wrong, [&](const Config& each) { return space.point_of(each) == member; });
}

Tuning tuning_for(const Workload& workload, const Target& device, const Records& records, Rounding rounding) {
  Tuning tuning{.device = device, .cache = usual_cache_mode(workload, device), .rounding = rounding};
  for (const CacheMode cache : {CacheMode::kWarm, CacheMode::kCold}) {
    if (tasks_with_records(workload, identity_of(device, cache), records.standings) >
        tasks_with_records(workload, tuning.identity(), records.standings)) {
      tuning.cache = cache;
    }
  }
  const RunRecord run{.device = device, .cache = tuning.cache};
  for (const Task& task : workload.tasks) {
    const Match match = match_task(task, tuning.identity(), records.standings, &run);
    Choice& choice = tuning.choices[task.key] = {.name = task.name, .reason = match.reason};
    if (match.status != Match::Status::kHit) {
      const std::vector<Math> maths = other_maths_tuned(task, tuning.identity(), records.standings);
      if (std::ranges::count(maths, records.math) > 0)
        choice.reason = "it stays in float32, as its result is rounded or compared; tune it without --math";
      continue;
    }
    const auto space = space_of(task, device, tuning.cache, rounding);
    std::vector<const Result*> ranking = match.standing->ranking();
    const auto is_member = [&](const Result* result) { return space->point_of(result->config).has_value(); };
    ranking.erase(ranking.begin(), std::ranges::find_if(ranking, is_member));
    if (ranking.empty()) {
      choice.reason = "no exact config was tried";
      continue;
    }
    choice.config = ranking.front()->config;
    choice.seconds = ranking.front()->seconds();
    if (ranking.front()->by_size().empty()) continue;
    std::erase_if(ranking, std::not_fn(is_member));
    for (const auto& [least_work, result] : intervals_of(ranking))
      choice.intervals.push_back({least_work, result->config});
  }
  tuning.in_place = records.standings.in_place(tuning.identity());
  note_wrong_configs(records.standings, tuning);
  refuse_wrong_defaults(workload, tuning);
  tuning.note = note_on_other_records(workload, tuning, records);
  return tuning;
}

std::optional<Target> tuned_device(const Workload& workload, std::optional<TargetKind> kind,
                                   const Target& preferred, const Records& records) {
  const auto merit = [&](const RunRecord& run) {
    return std::tuple(run.target == identity_of(preferred, run.cache), run.timestamp);
  };
  const RunRecord* best = nullptr;
  for (const auto& [target, run] : records.last_run) {
    if (!run.reached_device() || run.device.kind != kind.value_or(run.device.kind)) continue;
    if (tasks_with_records(under_math(workload, records.math, run.device), target, records.standings) > 0 &&
        (best == nullptr || merit(run) > merit(*best)))
      best = &run;
  }
  return best != nullptr ? std::optional(best->device) : std::nullopt;
}

std::optional<std::string> note_on_other_maths(const Workload& workload, const Records& records) {
  std::set<std::string> flags;
  for (const auto& [target, run] : records.last_run) {
    for (const Task& task : workload.tasks) {
      // Whoever asks for a reduced math expects the others to be passed over, once that one is tuned.
      const bool is_served =
          records.math != Math::kFloat32 && records.standings.find(task.key, target) != nullptr;
      if (is_served) continue;
      for (const Math math : other_maths_tuned(task, target, records.standings)) {
        if (math != records.math) flags.insert(fmt::format("--math {}", name_of(math)));
      }
    }
  }
  if (flags.empty()) return std::nullopt;
  return fmt::format("note: the log has records that serve only with {}, and so not here",
                     joined(std::vector(flags.begin(), flags.end()), " or "));
}

std::optional<std::string> note_on_other_features(const Workload& workload, const Tuning& tuning,
                                                  const Records& records) {
  const auto run = records.last_run.find(tuning.identity());
  if (run == records.last_run.end() || run->second.device.features == tuning.device.features)
    return std::nullopt;
  const Target& logged = run->second.device;
  const auto has_other_kernels = [&](const Task& task) {
    const auto names = [&](const Target& device) {
      std::vector<std::string> all;
      for (const Algorithm& algorithm : algorithms_for(task.compute, device)) all.push_back(algorithm.name);
      return all;
    };
    return records.standings.find(task.key, tuning.identity()) != nullptr &&
           names(logged) != names(tuning.device);
  };
  if (std::ranges::none_of(workload.tasks, has_other_kernels)) return std::nullopt;
  const auto listed = [](const Target& device) {
    return device.features.empty() ? "no further features" : joined(device.features, " ");
  };
  return fmt::format(
      "note: the log was tuned on this chip with {}, and here it has {}; only kernels that suit both are "
      "taken, and tuning here may find faster ones",
      listed(logged), listed(tuning.device));
}

std::vector<std::string> untuned_tasks(const Workload& workload, const Tuning& tuning) {
  std::vector<std::string> lines;
  for (const Task& task : workload.tasks) {
    const Choice& choice = tuning.choices.at(task.key);
    if (!choice.config) lines.push_back(printable(task.name + ": " + choice.reason));
  }
  return lines;
}

}  // namespace autotune::model
