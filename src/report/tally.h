// What `analyze` counts as the trials go by. Its size is bounded, however many they are.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "log/standings.h"
#include "report/rules.h"

namespace autotune {

// Trials, and the time that they took, by error code.
struct Histogram {
  static constexpr size_t kCodes = static_cast<size_t>(ErrorNo::kUncoded) + 1;

  std::array<int64_t, kCodes> counts{};
  std::array<Seconds, kCodes> seconds{};

  void add(const TrialRecord& trial);
  int64_t trials() const;
  int64_t successes() const { return counts.front(); }
  int64_t failures() const { return trials() - successes(); }
  Seconds seconds_lost() const;
};

// Failures whose messages differ in their numbers alone.
struct Cause {
  ErrorNo error_no = ErrorNo::kUnknown;
  std::string example;  // the summary line of the first
  Place first;
  int64_t trials = 0;
  Seconds seconds = 0;
};

struct TaskTally {
  std::string task;
  std::string name;
  Histogram histogram;
  std::string last_message;
  Place last_failure;
  int64_t last_trial = 0;  // its number among the target's trials, from 1
  ConfigTable configs;     // of the first trials
  bool is_users_kernel = false;
  bool is_superseded = false;  // by an edit

  bool never_compiled() const;
};

// Failures in a row.
struct Streak {
  Place start;
  std::string first_task;  // its name
  std::string first_message;
  int64_t length = 0;
  int64_t in_proven_tasks = 0;  // of tasks that had succeeded before
  int64_t tasks = 0;
  Seconds seconds = 0;
  // Where the failures with which it ends were blamed on the environment, and the run did not get to its end.
  std::optional<Place> broke_off;
  std::string last_message;
};

struct TargetTally {
  std::string target;
  Histogram histogram;
  std::vector<TaskTally> tasks;
  std::map<std::string, size_t> task_positions;
  Streak streak;                 // with which the trials end
  std::vector<Streak> overcome;  // the longest of those that a success ended

  // So many times in a row, at the rate of the other trials.
  double chance_of_failing(int64_t times) const;
  // The streaks that are no bad luck, the longest first.
  std::vector<Streak> telling_streaks() const;
};

struct Tally {
  Histogram histogram;
  std::vector<TargetTally> targets;
  std::map<std::string, Cause> causes;
  size_t configs_kept = 0;
  std::optional<std::string> start_error;  // if the last run never reached its device
  size_t open_target = 0;                  // the position of the last trial's

  void add(const Record& record, Place place);
  // The most frequent first.
  std::vector<Cause> ranked_causes() const;
};

}  // namespace autotune
