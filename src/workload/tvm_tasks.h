// The tasks of an AutoTVM log, as a workload.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "task/task.h"

namespace autotune {

struct RecoveredTasks {
  struct Lost {
    std::string task;
    std::string reason;
  };

  Workload workload;  // a log does not say how often a task is used, so each counts once
  std::vector<Lost> lost;
  std::vector<int64_t> unreadable_lines;

  // A line for each thing that was left out.
  std::string remarks() const;
};

// Nothing unless it is a regular file that has records of TVM's and none of ours.
std::optional<RecoveredTasks> recover_tvm_tasks(const std::string& path);

}  // namespace autotune
