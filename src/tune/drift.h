// Heat or a noisy neighbour slows every kernel for a while. Timing a default config now and then shows
// by how much, so that a config that met such a spell still reaches its task's final.
#pragma once

#include <map>
#include <vector>

#include "space/space.h"
#include "support/units.h"

namespace autotune {

class Drift {
 public:
  explicit Drift(Seconds now);

  bool is_check_due(Seconds now) const { return now >= next_check_; }
  // Keeps the checks to a small share of the run.
  void note_check(Seconds began, Seconds ended);
  // A task's default, as it was logged and as it is now. True once, when the user should be warned.
  bool add_default(size_t task, Seconds logged, Seconds fresh);
  double slowdown() const { return slowdown_; }

  void add_trial(size_t task, const Config& config, Seconds seconds);
  // The few that would have beaten `best` but for the slowdown that they met.
  std::vector<Config> slowed_by_drift(size_t task, Seconds best) const;

 private:
  Seconds next_check_;
  double slowdown_ = 1;
  int slow_checks_in_a_row_ = 0;
  bool has_warned_ = false;
  std::map<size_t, Seconds> fastest_default_;
  std::map<size_t, std::multimap<Seconds, Config>> slowed_;  // by their times without the slowdown
};

}  // namespace autotune
