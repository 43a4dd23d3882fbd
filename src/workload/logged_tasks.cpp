#include "workload/logged_tasks.h"

#include "workload/workload_file.h"

namespace autotune {

Workload tasks_of(const RunRecord& run, const std::string& origin) {
  Workload workload = workload_from_json(run.workload, origin);
  for (Task& task : workload.tasks) {
    if (const auto key = run.kernels.find(task.name); task.kernel && key != run.kernels.end())
      task.key = key->second;
  }
  return workload;
}

}  // namespace autotune
