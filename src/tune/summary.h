// Where a run stands, and how that is written for people and for scripts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "log/outcome.h"
#include "space/space.h"
#include "support/table.h"
#include "task/model_scope.h"
#include "task/task.h"

namespace autotune {

// Over the whole log, not only this invocation.
struct TaskSummary {
  std::string name;
  std::string key;
  int64_t count = 1;
  double flops = 0;
  int64_t trials = 0;
  int64_t failures = 0;
  Config config;  // the best; null if there is none
  std::optional<Seconds> seconds;
  std::optional<Seconds> default_seconds;
  bool has_own_knobs = false;
  bool is_exhausted = false;
  bool is_set_aside = false;
  int64_t duplicates = 0;
  int64_t wrong = 0;  // configs of today's space that gave a wrong answer, or failed in a final
  std::optional<std::string> dispute;
  std::vector<SizeTime> by_size;  // of the best config, if the task's sizes vary
};

// A config that --config names.
struct NamedTrial {
  std::string task;
  Config config;
  Outcome outcome;
};

// What a run's tasks are a part of.
struct Whole {
  size_t tasks = 0;  // of the workload, also those that --task did not choose
  std::optional<ModelScope> model;
};
Whole whole_of(const Workload& workload);

// Of the whole model, called as `run` calls it.
struct MeasuredLatency {
  Seconds seconds = 0;
  Seconds untuned_seconds = 0;
  int64_t fused_groups = 0;
  SizeValues sizes;
};

struct Summary {
  std::string log;
  std::string target;
  std::vector<TaskSummary> tasks;
  int64_t new_trials = 0;
  Seconds elapsed = 0;
  std::vector<NamedTrial> named;
  Whole whole;
  std::optional<MeasuredLatency> measured;

  // The names of the tasks with no valid result.
  std::vector<std::string> missing() const;
};

Table task_table(const std::vector<TaskSummary>& tasks);
// Such as "estimated latency 41.2 ms, 1.31x as fast as the defaults; without 3 kernels of glue".
std::string latency_text(const Summary& summary);

std::string to_text(const Summary& summary);
Json to_json(const Summary& summary);

}  // namespace autotune
