// Which config each of a model's tasks runs with: a log's winner, or else its default.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "log/standings.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "task/task.h"

namespace autotune::model {

// What some logs hold.
struct Records {
  const Standings& standings;
  const std::map<std::string, RunRecord>& last_run;  // by target
  Math math = Math::kFloat32;  // the value of --math, which says whose records may serve
};

struct Choice {
  // It serves the calls from this `work_of` the task's Compute up to the next interval's.
  struct Interval {
    int64_t least_work = 0;
    Config config;
  };

  std::string name;              // as `extract` calls the task
  std::optional<Config> config;  // nothing for the default
  std::optional<Seconds> seconds;
  std::string reason;         // why there is none
  std::vector<Config> wrong;  // what the logs hold against the task, on any target
  // Rising from 0, or none if `config` serves all sizes. Their configs pack the constants alike.
  std::vector<Interval> intervals;

  // Whether this member of a space of the task is among those.
  bool is_wrong(const Space& space, const Point& member) const;
};

// A task or a step is left with no kernel but one that is wrong.
struct NoValidKernel : Error {
  NoValidKernel(const std::string& message, std::string hint)
      : Error(kExitIncomplete, message, std::move(hint)) {}
};

struct Tuning {
  Target device;
  CacheMode cache = CacheMode::kWarm;
  std::map<std::string, Choice> choices;  // by task key
  Rounding rounding = Rounding::kChecked;
  std::map<std::string, Config> in_place;  // by the keys of arrangement.h
  std::string note;                        // if the records are all for something else

  std::string identity() const { return identity_of(device, cache); }
};

// In the cache mode of which there are the most records, and in `tune`'s own if that is a tie. Throws
// NoValidKernel if a task would run with a default that the logs hold as wrong.
Tuning tuning_for(const Workload& workload, const Target& device, const Records& records, Rounding rounding);

// Of the devices of this kind that have records of the workload under this --math, `preferred` or else the
// last that was used.
std::optional<Target> tuned_device(const Workload& workload, std::optional<TargetKind> kind,
                                   const Target& preferred, const Records& records);

// What to tell a user if the logs have winners of these tasks in some math that was not asked for.
std::optional<std::string> note_on_other_maths(const Workload& workload, const Records& records);
// A hypervisor may hide a feature, which leaves the chip's name as it is. Nothing unless that matters to a
// task.
std::optional<std::string> note_on_other_features(const Workload& workload, const Tuning& tuning,
                                                  const Records& records);

// A line for each task that has no record.
std::vector<std::string> untuned_tasks(const Workload& workload, const Tuning& tuning);

}  // namespace autotune::model
