// The tasks and the sizes that a session has really met, as a workload to tune.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "api/host_guard.h"
#include "parts/size_pattern.h"
#include "task/task.h"

namespace autotune::parts {

// Any threads may use it at once.
class MetTasks {
 public:
  // The piece is known by its address, and the pattern is that of the code which served the call.
  void note(const Piece& piece, const DecidingInputs& deciding, const SizePattern& pattern,
            const Sample& sample);
  // Other pieces have taken its place.
  void forget(const Piece& piece);

  // Calls `write` with all the tasks so far, if there are any and they have changed.
  void write_if_changed(const std::function<void(Workload)>& write);

 private:
  struct Calls {
    std::set<Sample> samples;
    Ints least;  // by number
    Ints most;
    std::vector<Task> tasks;

    // Whether it is worth working the tasks out again.
    bool add(const Sample& sample);
  };

  api::ForkSafeMutex mutex_;
  std::vector<const Piece*> pieces_;                // as first met
  std::map<std::pair<size_t, Ints>, Calls> calls_;  // by the position among those, and by form
  bool has_changed_ = false;
};

}  // namespace autotune::parts
