// `best --emit`: which of a log's winners go where.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "export/destination.h"
#include "export/logged_kernels.h"
#include "log/standings.h"
#include "task/task.h"

namespace autotune::exported {

class Emission {
 public:
  using Say = std::function<void(const std::string&)>;

  // The tasks' definitions come from a log's records, or from a workload.
  void learn_tasks(const Record& record);
  void learn_tasks(const Workload& workload);

  // Its standing must outlive this.
  void add(LoggedWinner winner) { winners_.push_back(std::move(winner)); }

  // Generated kernels of several targets get a folder each. `say` is told what is written and what is not.
  // False if a kernel had to be left out.
  bool write(const std::map<std::string, RunRecord>& last_run, const Destination& destination,
             const Say& say) const;

 private:
  bool write_own(std::vector<LoggedWinner> winners, const Destination& destination, bool has_cmake_file,
                 const Say& say) const;

  LoggedKernels own_;
  std::set<std::string> spellings_seen_;
  std::map<std::string, Task> tasks_;  // of the others, by key
  std::vector<LoggedWinner> winners_;
};

}  // namespace autotune::exported
