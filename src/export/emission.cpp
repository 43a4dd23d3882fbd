#include "export/emission.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "compile/matching.h"
#include "compile/task_space.h"
#include "export/c_text.h"
#include "export/knob_headers.h"
#include "export/winner_library.h"
#include "export/winners.h"
#include "log/intervals.h"
#include "support/error.h"
#include "support/text.h"
#include "task/sizes.h"
#include "workload/read_files.h"

namespace autotune::exported {

namespace {

constexpr const char* kTopCMake = R"(# @SEAL@.
# Use it with add_subdirectory(), and link to "autotune_winners" or to a kernel's "tuned::NAME".
cmake_minimum_required(VERSION 3.16)
project(tuned C)
add_subdirectory(autotune_winners)
)";

// The folder may be the user's own project, or hold generated kernels, whose file adds ours by itself.
void lead_to_library(const Destination& destination, const Emission::Say& say) {
  const std::string path = destination.path_of("CMakeLists.txt");
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    destination.add_source("CMakeLists.txt", filled_in(kTopCMake, {}));
  } else if (!std::filesystem::is_regular_file(path, error) || !has(read_file(path), kWinnersName)) {
    say(fmt::format("left {} as it is; to use the library, give it the line add_subdirectory({})", path,
                    kWinnersName));
  }
}

std::string cause_and_cure(const InputError& error) {
  return error.what() + (error.hint().empty() ? "" : "; " + error.hint());
}

std::vector<model::Choice::Interval> intervals_in_space(const Task& task, const Standing& standing,
                                                        const RunRecord& run) {
  const auto space = space_of(task, run.device, run.cache);
  std::vector<const Result*> ranking = standing.ranking();
  std::erase_if(ranking, [&](const Result* result) {
    return result->by_size().empty() || !space->point_of(result->config);
  });
  std::vector<model::Choice::Interval> intervals;
  if (ranking.empty()) return intervals;
  for (const auto& [least_work, result] : intervals_of(ranking))
    intervals.push_back({least_work, result->config});
  return intervals;
}

// The library chooses among a kernel's winners by device and threads, so they must all have one source.
void refuse_earlier_source(const TunedKernel& tuned, const std::vector<TunedKernel>& all) {
  const auto identity = [](const TunedKernel& each) {
    const Language language = each.kernel->language;
    return std::pair(name_without_size({.name = each.name, .kernel = each.kernel}),
                     runs_on_cpu(language) ? Language::kC : language);
  };
  const auto own = identity(tuned);
  const TunedKernel* latest = nullptr;
  for (const TunedKernel& other : all) {
    if (identity(other) == own && (latest == nullptr || other.setting.began > latest->setting.began))
      latest = &other;
  }
  if (latest == nullptr || latest->target == tuned.target ||
      std::ranges::equal(latest->kernel->files, tuned.kernel->files, {}, &SourceFile::text,
                         &SourceFile::text))
    return;
  throw InputError(fmt::format("on {} it has an earlier source than on {}", tuned.target, latest->target),
                   "tune it again there, or give tasks with different sources different names");
}

}  // namespace

void Emission::learn_tasks(const Record& record) {
  if (const auto* trial = std::get_if<TrialRecord>(&record)) own_.learn(*trial);
  const auto* run = std::get_if<RunRecord>(&record);
  if (run == nullptr) return;
  own_.learn(*run);
  const Json* tasks = run->workload.find("tasks");
  if (tasks == nullptr || !tasks->is_array()) return;
  for (const Json& spelling : tasks->as_array()) {
    const Json* op = spelling.find("op");
    if (op == nullptr || *op == Json("recorded") || *op == Json("kernel")) continue;
    if (!spellings_seen_.insert(spelling.dump()).second) continue;
    try {
      const Task task = make_task(spelling);
      tasks_.emplace(task.key, task);
    } catch (const InputError&) {
      continue;  // its winner is reported as not exported
    }
  }
}

void Emission::learn_tasks(const Workload& workload) {
  for (const Task& task : workload.tasks) {
    if (task.kernel) own_.learn(task);
    if (!task.own_space()) tasks_.emplace(task.key, task);
  }
}

bool Emission::write(const std::map<std::string, RunRecord>& last_run, const Destination& destination,
                     const Say& say) const {
  std::map<std::string, std::vector<Winner>> generated;  // by target
  std::vector<LoggedWinner> own;
  bool is_whole = true;
  for (const auto& [name, standing, chosen] : winners_) {
    const auto task = tasks_.find(standing->task());
    const auto run = last_run.find(standing->target());
    if (task == tasks_.end() && own_.has_name(name)) {
      own.push_back({name, standing, chosen});
    } else if (task == tasks_.end() || run == last_run.end()) {
      say(name + ": not exported, as no \"run\" line defines it as a kernel and describes its device");
      is_whole = is_whole && run != last_run.end();  // a recorded space has no kernel to export
    } else if (const auto stale = why_stale(task->second, *standing, &run->second)) {
      say(fmt::format("{}: not exported: {}", name, *stale));
      is_whole = false;
    } else {
      const Result* best = best_in_space(task->second, *standing, run->second);
      generated[standing->target()].push_back({task->second, best->config, best->seconds()});
      generated[standing->target()].back().task.name = name;
      generated[standing->target()].back().intervals =
          intervals_in_space(task->second, *standing, run->second);
    }
  }

  is_whole &= write_own(own, destination, generated.size() == 1, say);

  Identifiers subfolders;
  for (const auto& [target, winners] : generated) {
    Destination place = destination;
    if (generated.size() > 1) place.folder = destination.path_of(subfolders.take(target));
    write_winners(winners, last_run.at(target).device, last_run.at(target).cache, place);
    say(fmt::format("wrote the kernels for {} into {}; see its example and manifest.json", target,
                    place.folder));
  }
  return is_whole;
}

bool Emission::write_own(std::vector<LoggedWinner> winners, const Destination& destination,
                         bool has_cmake_file, const Say& say) const {
  bool is_whole = true;
  const auto attempt = [&](const std::string& failure, const auto& work) {
    try {
      work();
    } catch (const InputError& error) {
      say(failure + cause_and_cure(error));
      is_whole = false;
    }
  };
  // Where no run line says which version of an edited kernel is the latest, the one that was tuned last.
  std::ranges::sort(winners, std::greater(), [](const auto& winner) { return winner.best->place(); });
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<TunedKernel> kernels;
  for (const auto& winner : winners) {
    if (!seen.emplace(winner.name, winner.standing->target()).second) continue;
    attempt(winner.name + ": not exported: ", [&] { kernels.push_back(own_.tuned_kernel(winner)); });
  }
  for (const std::vector<TunedKernel> all = std::exchange(kernels, {}); const TunedKernel& tuned : all) {
    attempt(tuned.name + ": not exported: ", [&] {
      refuse_earlier_source(tuned, all);
      kernels.push_back(tuned);
    });
  }
  choose_stems(kernels);

  WinnerLibrary library;
  std::vector<const TunedKernel*> exported;
  for (const TunedKernel& tuned : kernels) {
    attempt(tuned.name + ": not exported: ", [&] {
      if (!tuned.setting.device) {
        say(tuned.name + ": it has only a header, as no \"run\" line describes its device");
      } else if (const ProjectFiles files(tuned); !files.missing().empty()) {
        say(fmt::format(
            "{}: it has only a header, as it needs {}, which is not here; run this in the project's "
            "folder, or give --workload",
            tuned.name, files.missing().front()));
        is_whole = false;
      } else {
        library.add(tuned, files);
        if (tuned.setting.version.compiler.empty())
          say(tuned.name +
              ": its log names no compiler and no files, so the build's compiler is not checked, "
              "and files that its options lead to are neither checked nor copied; tune it again to have "
              "both");
      }
      exported.push_back(&tuned);
    });
  }
  std::set<std::string> edited;
  for (const TunedKernel* tuned : exported) {
    for (const std::string& path : edited_sources(*tuned->kernel)) {
      if (edited.insert(path).second)
        say("warning: " + path + " has changed, and the library has the copy that was tuned; tune it again");
    }
    destination.add_source(tuned->stem + ".h", knob_header(*tuned));
    say("wrote " + destination.path_of(tuned->stem + ".h"));
  }
  if (library.empty()) return is_whole;
  library.write(destination);
  say(fmt::format("wrote the library {0}; see {1}/{0}.h", kWinnersName, destination.path_of(kWinnersName)));
  if (!has_cmake_file) lead_to_library(destination, say);
  return is_whole;
}

}  // namespace autotune::exported
