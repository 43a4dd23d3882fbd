#include "workload/logged_tasks.h"

#include "workload/workload_file.h"

namespace autotune {

Workload tasks_of(const RunRecord& run, const std::string& origin) {
  Workload workload = workload_from_json(run.workload, origin);
  give_logged_keys(workload, run.kernels);
  return workload;
}

void give_logged_keys(Workload& workload, const std::map<std::string, std::string>& keys) {
  for (Task& task : workload.tasks) {
    if (const auto key = keys.find(task.name); task.kernel && key != keys.end()) task.key = key->second;
  }
}

}  // namespace autotune
