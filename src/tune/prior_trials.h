// Trials that may guide a search but cannot stand in for a measurement: those of other logs, other
// targets, other versions of the space, and of tasks that this run does not tune.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "log/record.h"
#include "search/tuners.h"
#include "tune/task_search.h"

namespace autotune {

class PriorTrials {
 public:
  using MakeSpace = std::function<std::shared_ptr<const Space>(const Task&)>;

  // `tasks`, by key, are those of this run. `make_space` is for all others.
  PriorTrials(const std::map<std::string, TaskSearch*>& tasks, MakeSpace make_space)
      : tasks_(tasks), make_space_(std::move(make_space)) {}

  // A run line says what its tasks are, without which their trials mean nothing.
  void add(const RunRecord& run);
  void add(const TrialRecord& trial);

  // Hints every tuner. Returns how many trials were of use.
  size_t teach(TunerFactory& tuners) const;

 private:
  // The task that learns; and the task, target and space version that were measured.
  using SeriesKey = std::tuple<std::string, std::string, std::string, int>;
  struct OtherTask {
    Task task;
    std::shared_ptr<const Space> space;  // made at its first trial
  };

  bool add(const TrialRecord& trial, const Config& config, const std::string& key, const Space& space);
  const Space* space_of(const std::string& key);
  void read_workloads();

  const std::map<std::string, TaskSearch*>& tasks_;
  MakeSpace make_space_;
  std::vector<Json> unread_workloads_;  // until a trial of some other task needs them
  std::map<std::string, OtherTask> others_;
  std::map<SeriesKey, std::vector<Observation>> series_;
};

}  // namespace autotune
