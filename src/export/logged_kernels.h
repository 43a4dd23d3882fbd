// The definitions of users' own kernels, as run lines give them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "export/tuned_kernel.h"
#include "log/standings.h"
#include "task/task.h"

namespace autotune::exported {

struct LoggedWinner {
  std::string name;
  const Standing* standing = nullptr;
  const Result* best = nullptr;  // one of its results
};

class LoggedKernels {
 public:
  void learn(const RunRecord& run);
  void learn(const TrialRecord& trial);
  // For a log that has lost its run lines.
  void learn(const Task& task);

  bool has_name(const std::string& name) const { return names_.contains(name); }

  // Throws InputError if nothing defines it.
  TunedKernel tuned_kernel(const LoggedWinner& winner) const;

 private:
  struct Definition {
    Json spelling;
    TrialSetting setting;
  };
  using Key = std::pair<std::string, std::string>;

  std::set<std::string> names_;
  // The latest last. One key has several where the knobs' values have changed.
  std::map<Key, std::vector<Definition>> by_key_;   // and target
  std::map<Key, std::vector<Definition>> by_name_;  // and target, of run lines that give no keys
  std::map<std::string, Definition> of_workload_;   // by name
  std::map<Key, FileHashes> further_reads_;         // of configs other than the default; by key and target
};

}  // namespace autotune::exported
