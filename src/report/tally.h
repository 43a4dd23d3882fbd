// What `analyze` counts as the trials go by. But for the wrong answers, its size is bounded, however many
// they are.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "log/reader.h"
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
  Histogram& operator+=(const Histogram& other);
  // So many times in a row, at the rate of the other trials.
  double chance_of_failing(int64_t times) const;
};

// Failures whose messages differ in their numbers alone.
struct Cause {
  ErrorNo error_no = ErrorNo::kUnknown;
  std::string example;  // the summary line of the first
  Place first;
  int64_t trials = 0;
  Seconds seconds = 0;
};

// Of a trial that was wrong through no fault of the environment, or of a finalist that failed.
struct WrongAnswer {
  Config config;
  Place place;
  std::string message;  // its telling line
  bool against_config = false;
  bool in_final = false;  // so it may have crashed instead
};

struct TaskTally {
  std::string task;
  std::string name;
  Histogram histogram;
  std::string last_message;
  Place last_failure;
  int64_t last_trial = 0;  // its number among the target's trials, from 1
  ConfigTable configs;     // of the first trials
  std::vector<WrongAnswer> wrong_answers;
  // Tally::settle fills these in.
  bool is_users_kernel = false;
  bool is_superseded = false;  // by an edit
  std::optional<std::string> dispute;

  bool never_compiled() const;
};

// Failures in a row.
struct Streak {
  Place start;
  std::string first_task;  // its name
  std::string first_message;
  int64_t length = 0;
  int64_t in_proven_tasks = 0;  // of tasks that had succeeded before
  int64_t wrong_answers = 0;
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
  // From T4 results or a cache, which leave out a device's faults. They often list a grid, in which the
  // configs that do not fit come in a row.
  bool is_from_results = false;

  // Without the earlier versions of edited kernels.
  Histogram present() const;
  int64_t wrong_answers() const;
  // The streaks that are no bad luck, the longest first.
  std::vector<Streak> telling_streaks() const;
};

struct Tally {
  Histogram histogram;
  std::vector<TargetTally> targets;
  std::map<std::string, Cause> causes;
  size_t configs_kept = 0;
  std::optional<std::string> start_error;              // if the last run never reached its device
  size_t open_target = 0;                              // the position of the last trial's
  std::map<std::string, std::vector<Config>> outside;  // by task: configs that have left its space

  void add(const Record& record, Place place, LogFormat format = LogFormat::kOurs);
  // Call it after the last record. It leaves only the wrong answers that still bear on a winner.
  void settle(const Standings& standings);
  int64_t wrong_answers() const;
  // The most frequent first.
  std::vector<Cause> ranked_causes() const;
};

}  // namespace autotune
