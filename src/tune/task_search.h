// One task within a run: its space, its tuner and what its trials have shown. A trial changes this
// state in the same way whether it was measured just now or is read from the log.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "log/record.h"
#include "search/sharing.h"
#include "search/tuner.h"
#include "task/task.h"
#include "tune/timed_binaries.h"

namespace autotune {

// Nothing for a failure of the environment, which says nothing about the point.
std::optional<Observation> observation_of(const Point& point, const Outcome& outcome);

struct TaskSearch {
  // To find a space's default takes a millisecond or more, so these two are made when a task is first needed.
  const Space& space();
  Tuner& tuner();

  Task task;
  SearchStats stats;
  std::vector<SizeTime> timed_sizes;  // none if its sizes are fixed
  TimedBinaries binaries;
  int64_t trials = 0;  // lines in the log, whatever their blame
  int64_t failures = 0;
  int64_t duplicates = 0;      // configs of this invocation that gave an earlier one's binary
  bool is_unverified = false;  // see KernelPlace
  bool is_exhausted = false;
  bool is_set_aside = false;  // since it could not be checked
  std::vector<Point> named;   // by --config
  FileHashes reads;           // by its compiler, as the run line has them
  FileHashes all_reads;       // those, and what this invocation's other builds have read
  int64_t retries_owed = 0;   // trials of the log that settled nothing, and that the tuner proposes first
  Seconds run_cost = 0;  // what the trial of its best config took of a device, if that was in this invocation

  std::function<void(TaskSearch&)> make_space_and_tuner;
  std::shared_ptr<const Space> made_space;
  std::unique_ptr<Tuner> made_tuner;

  // Of the call that a trial's time stands for.
  double flops() const { return timed_sizes.empty() ? task.flops : mean_flops(timed_sizes); }
  // Whether it can be compared with today's times, which another --typical would prevent.
  bool is_timed_as_today(const Timing& timing) const;
  void add(const Point& point, const TrialRecord& trial);
  // No more trials in this invocation.
  void close() {
    stats.close();
    retries_owed = 0;
  }
};

}  // namespace autotune
