#include "export/emission.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/matching.h"
#include "compile/task_space.h"
#include "export/c_text.h"
#include "export/knob_headers.h"
#include "export/winners.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::exported {

// A user's kernel is known by its spelling alone, as its data files may be gone.
void Emission::learn_tasks(const RunRecord& run) {
  const Json* tasks = run.workload.find("tasks");
  if (tasks == nullptr || !tasks->is_array()) return;
  for (const Json& spelling : tasks->as_array()) {
    const Json* op = spelling.find("op");
    const Json* name = spelling.find("name");
    if (op == nullptr || *op == Json("recorded")) continue;
    if (*op == Json("kernel")) {
      if (name != nullptr && name->is_string()) kernel_names_.insert(name->as_string());
    } else if (spellings_seen_.insert(spelling.dump()).second) {
      try {
        const Task task = make_task(spelling);
        tasks_.emplace(task.key, task);
      } catch (const InputError&) {
        continue;  // its winner is reported as not exported
      }
    }
  }
}

void Emission::learn_tasks(const Workload& workload) {
  for (const Task& task : workload.tasks) {
    if (task.kernel) kernel_names_.insert(task.name);
    if (!task.own_space()) tasks_.emplace(task.key, task);
  }
}

bool Emission::write(const std::map<std::string, RunRecord>& last_run, const Destination& destination,
                     const std::function<void(const std::string&)>& say) const {
  std::map<std::string, std::vector<Winner>> generated;  // by target
  std::vector<std::pair<std::string, const Standing*>> own;
  bool is_whole = true;
  for (const auto& [name, standing] : winners_) {
    const auto task = tasks_.find(standing->task());
    const auto run = last_run.find(standing->target());
    if (task == tasks_.end() && kernel_names_.contains(name)) {
      own.emplace_back(name, standing);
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
    }
  }

  // Where no run line says which version of an edited kernel is the latest, the one that was tuned last.
  std::ranges::sort(own, std::greater(), [](const auto& winner) { return winner.second->best()->place(); });
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<TunedKernel> kernels;
  for (const auto& [name, standing] : own) {
    if (seen.emplace(name, standing->target()).second)
      kernels.push_back({name, standing->target(), standing->best()->config});
  }
  for (const std::string& path : write_knob_headers(kernels, destination)) say("wrote " + path);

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

}  // namespace autotune::exported
