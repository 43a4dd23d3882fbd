// The tuning of some tasks on one target, over however many invocations: the tuners, what has been
// tried and who leads. It is rebuilt from the log, which is the only state that lasts.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "log/standings.h"
#include "tune/context.h"
#include "tune/options.h"
#include "tune/prior_trials.h"
#include "tune/summary.h"

namespace autotune {

class TuningState {
 public:
  // How the lines of a log were taken, apart from the trials that count.
  struct Replay {
    int64_t unreadable = 0;
    int64_t stale = 0;
    int64_t of_other_targets = 0;
    int64_t to_retry = 0;
  };

  // The tasks whose keys are in `exact_tasks` are searched as under --exact.
  TuningState(const std::vector<Task>& tasks, const Target& device, CacheMode cache,
              const TuneOptions& options, const TuneContext& context,
              const std::set<std::string>& exact_tasks = {});
  TuningState(const TuningState&) = delete;
  TuningState& operator=(const TuningState&) = delete;

  // The run's own log. Configs that only the environment failed are proposed again, and so are
  // those that timed out under a lower limit than today's; on request, all that failed but for wrong answers.
  Replay replay(const std::string& log, bool retries_failures = false);
  // Another log. Returns how many of its trials were of use.
  size_t learn_from(const std::string& log);

  // What was measured just now.
  void add(TaskSearch& search, const Point& point, const TrialRecord& trial);
  void add(const Record& record) { standings_.add(record); }

  std::deque<TaskSearch>& searches() { return searches_; }
  const std::string& target() const { return target_; }
  const Standings& standings() const { return standings_; }
  CacheMode cache() const { return cache_; }
  // Null before the task's first trial.
  const Standing* standing(const TaskSearch& search) const {
    return standings_.find(search.task.key, target_);
  }
  std::vector<TaskSummary> task_summaries() const;

 private:
  using Unanswered = std::map<std::pair<std::string, Point>, TaskSearch*>;

  PriorTrials new_prior_trials() const;
  bool is_current(int space_version) const { return space_version == 0 || space_version == space_version_; }
  bool replay_trial(const TrialRecord& trial, Replay& replay, Unanswered& unanswered);
  bool deserves_more_time(const TrialRecord& trial, const Json& options_then) const;
  void replay_final(FinalRecord final);

  std::string target_;
  CacheMode cache_;
  int space_version_;
  std::optional<Seconds> build_timeout_;
  std::optional<Seconds> run_timeout_;
  PriorTrials::MakeSpace make_space_;
  TunerFactory tuners_;
  std::deque<TaskSearch> searches_;
  std::map<std::string, TaskSearch*> by_key_;
  Standings standings_;
};

}  // namespace autotune
