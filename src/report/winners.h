// What `best` says: each task's winner, the tasks that have none, and each target's total.
#pragma once

#include <string>
#include <vector>

#include "report/logs.h"

namespace autotune {

// It points into the logs that it came from.
struct Winner {
  std::string name;
  int64_t count = 1;
  const Standing* standing = nullptr;
  const Result* best = nullptr;  // the standing's best, or its best that can still be built
};

struct MissingTask {
  std::string name;
  std::string task;
  std::string target;
  bool is_stale = false;  // there are results, but they no longer apply
  std::string reason;
};

struct Winners {
  std::vector<Winner> found;
  std::vector<MissingTask> missing;
  std::vector<Winner> of_earlier_runs;   // in no total: see EarlierRuns
  std::vector<const Standing*> retired;  // see Standings::is_retired
  std::vector<TunedModel> models;        // whose tasks these are

  bool complete() const { return missing.empty() && !found.empty(); }
};

// For every task that the logs have a record of, with the names and counts that they give. Of a user's
// kernel, only the version of the last run. The tasks that a model no longer has are set apart.
Winners winners_of(const Logs& logs);

// Those that make up a total: of rival templates for one operator on a target, only the fastest.
std::vector<Winner> without_slower_rivals(const std::vector<Winner>& winners, const Logs& logs);

// Why a task that was tried has no winner.
std::string why_no_winner(const Standing& standing);

Json to_json(const Winners& winners, const Logs& logs);
std::string to_text(const Winners& winners, const Logs& logs);

}  // namespace autotune
