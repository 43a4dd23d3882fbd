// The tasks that a model had when it was tuned before, as at other shapes, and that no workload has now.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "log/record.h"

namespace autotune {

class EarlierRuns {
 public:
  // In the log's order. On a target, a model's run replaces the earlier ones of its name.
  void add(const RunRecord& run, bool is_model);

  // Keys, with their targets. A task that differs from a present one only in its math is not among them.
  std::set<std::pair<std::string, std::string>> tasks() const;

 private:
  using Spellings = std::map<std::string, Json>;  // of tasks, by their text

  struct OnTarget {
    std::map<std::string, Spellings> models;  // by name
    Spellings of_other_workloads;
    Spellings replaced;
  };

  std::map<std::string, OnTarget> targets_;
};

}  // namespace autotune
