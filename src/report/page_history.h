// What the page needs and the tally does not keep: the order of the trials, and their times.
//
// A log may be a pipe, so this is gathered as the trials go by. Its size does not grow with their number.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/page_knobs.h"
#include "report/tally.h"

namespace autotune {

// Trials in the log's order, since timestamps may be missing or out of order.
struct Timeline {
  std::vector<Histogram> buckets;
  int64_t width = 1;  // trials in each bucket but the last
  int64_t trials = 0;

  void add(const TrialRecord& trial);
};

struct TaskHistory {
  struct Improvement {
    int64_t trial = 0;  // from 1
    Seconds seconds = 0;
  };

  int space_version = 0;
  int64_t trials = 0;
  std::vector<Improvement> steps;  // new bests; when they are thinned, the first and the last stay
  KnobTimes knobs;
};

struct TargetHistory {
  Timeline timeline;
  std::map<std::string, TaskHistory> tasks;
};

struct History {
  std::map<std::string, TargetHistory> targets;
  size_t room_for_values = 500'000;  // of knobs, shared by all tasks

  void add(const TrialRecord& trial);
};

}  // namespace autotune
