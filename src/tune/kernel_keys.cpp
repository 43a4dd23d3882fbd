#include "tune/kernel_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "log/reader.h"
#include "measure/c_compiler.h"
#include "support/interrupt.h"
#include "workload/kernel_history.h"

namespace autotune {
namespace {

KernelHistory history_in(const std::string& log) {
  KernelHistory history;
  if (std::error_code error; !std::filesystem::is_regular_file(log, error)) return history;
  try {
    read_log(log, [&](const LogLine& line) {
      throw_if_interrupted();
      if (line.record) history.add(*line.record);
    });
  } catch (const NotALog&) {
    return {};  // the writer refuses it, or replaces it under --force
  }
  return history;
}

std::map<std::string, DefaultBuild> builds_of(const Workload& part, const std::string& cc, Measurer& measurer,
                                              std::optional<Seconds> deadline) {
  std::vector<const Task*> kernels;
  for (const Task& task : part.tasks) {
    if (task.kernel) kernels.push_back(&task);
  }
  std::vector<Provenance> found = measurer.provenance_of(kernels, deadline);
  std::map<std::string, DefaultBuild> builds;
  for (size_t i = 0; i < kernels.size(); ++i)
    builds[kernels[i]->name] = {cc, found[i].compiler, std::move(found[i].reads), found[i].linkage};
  return builds;
}

}  // namespace

std::set<std::string> assign_kernel_keys(const TuneRequest& request, Workload& part, Measurer& measurer,
                                         std::optional<Seconds> deadline, RunRecord& run,
                                         Progress& progress) {
  if (std::ranges::none_of(request.workload.tasks, [](const Task& task) { return task.kernel != nullptr; }))
    return {};
  if (run.device.kind == TargetKind::kCpu) run.architecture = architecture_flag(run.device);
  KernelHistory history = history_in(request.log);
  // This run's version must be the latest, even if an earlier run's clock was ahead.
  run.timestamp = std::max(run.timestamp, history.last_began());
  const std::map<std::string, KernelPlace> places = history.place(
      request.workload.tasks, run.target, builds_of(part, request.options.c_compiler, measurer, deadline));
  for (const auto& [name, place] : places) {
    run.kernels.emplace(name, place.key);
    run.versions.emplace(place.key, place.version);
  }
  std::set<std::string> unverified;
  for (Task& task : part.tasks) {
    if (!task.kernel) continue;
    const KernelPlace& place = places.at(task.name);
    task.key = place.key;
    if (place.is_unverified) unverified.insert(task.key);
    if (!place.change.empty())
      progress.note(fmt::format("{}: the log's trials of it are stale, and only guide the search: {}",
                                task.name, place.change));
  }
  return unverified;
}

}  // namespace autotune
