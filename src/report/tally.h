// What `analyze` counts as the trials go by. Its size does not grow with theirs.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "log/standings.h"

namespace autotune {

// Trials by error code.
struct Histogram {
  std::array<int64_t, static_cast<size_t>(ErrorNo::kUnknown) + 1> counts{};

  void add(ErrorNo error_no) { ++counts[static_cast<size_t>(error_no)]; }
  int64_t trials() const;
  int64_t successes() const { return counts.front(); }
  int64_t failures() const { return trials() - successes(); }
};

struct TaskTally {
  std::string task;
  std::string name;
  Histogram histogram;
  std::string last_message;
  int64_t last_trial = 0;  // its number among the target's trials, from 1
};

// The failures with which a target's trials end.
struct Streak {
  Place start;
  std::string first_message;
  int64_t length = 0;
  int64_t in_proven_tasks = 0;  // of tasks that had succeeded before
  int64_t tasks = 0;
};

struct TargetTally {
  std::string target;
  Histogram histogram;
  std::vector<TaskTally> tasks;
  std::map<std::string, size_t> task_positions;
  Streak streak;
};

struct Tally {
  Histogram histogram;
  std::vector<TargetTally> targets;

  void add(const TrialRecord& trial, Place place);
};

}  // namespace autotune
