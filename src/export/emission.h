// `best --emit`: which of a log's winners go where.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "export/destination.h"
#include "log/standings.h"
#include "task/task.h"

namespace autotune::exported {

class Emission {
 public:
  // The tasks' definitions come from run lines, or from a workload.
  void learn_tasks(const RunRecord& run);
  void learn_tasks(const Workload& workload);

  // The standing must have a best result, and outlive this.
  void add(const std::string& name, const Standing& standing) { winners_.emplace_back(name, &standing); }

  // Generated kernels of several targets get a folder each. `say` is told what is written and what is not.
  // False if a generated kernel had to be left out.
  bool write(const std::map<std::string, RunRecord>& last_run, const Destination& destination,
             const std::function<void(const std::string&)>& say) const;

 private:
  std::set<std::string> kernel_names_;  // of users' own
  std::set<std::string> spellings_seen_;
  std::map<std::string, Task> tasks_;  // of the others, by key
  std::vector<std::pair<std::string, const Standing*>> winners_;
};

}  // namespace autotune::exported
