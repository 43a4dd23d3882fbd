// Which version of each user's kernel is the present one, on each target.
//
// It is the one that the latest run lists, by the runs' timestamps, since logs may be given or joined in any
// order. A size that this run no longer lists stays while the run has the same definition, compiler and
// files, so that the logs of separately tuned sizes join.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "log/record.h"

namespace autotune {

class KernelVersions {
 public:
  void add(const RunRecord& run);
  void add(const TrialRecord& trial);

  // Null if no run lists this name. Empty if it is no longer listed, and none of its versions stays.
  const std::string* present_key(const std::string& name, const std::string& target) const;

 private:
  using OnTarget = std::pair<std::string, std::string>;

  struct Program {
    std::string family;       // its task's name, without the size
    uint64_t definition = 0;  // a hash of what all its sizes share
    std::string compiler;
    FileHashes reads;

    bool agrees_with(const Program& other) const;
  };

  struct Family {
    std::map<std::string, std::multimap<Seconds, std::string>> keys;  // by name and time
    std::set<std::string> listed;                                     // the names in its latest run
    Seconds began = 0;
  };

  void judge(const Family& family, const std::string& target);

  std::map<std::string, Program> programs_;  // by key
  std::map<OnTarget, Family> families_;
  std::map<OnTarget, std::string> present_keys_;  // by name
};

}  // namespace autotune
