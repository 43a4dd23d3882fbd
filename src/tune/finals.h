// The last part of a run. The fastest of many noisy trials is often just the luckiest, so each task's
// leaders and its default are timed again, in turn. This says who takes part, and for how long.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tune/tuning_state.h"

namespace autotune {

class Finals {
 public:
  // Before the invocation's first trial, so as to know whom its results must beat.
  explicit Finals(TuningState& state);

  // The tasks with results that no final has seen, as positions; those that weigh most come first.
  std::vector<size_t> owed() const;
  std::vector<Config> finalists(size_t task) const;

  // What these tasks' finals should take at the end of a run of this length.
  Seconds time_needed(std::span<const size_t> tasks, Seconds run_length) const;
  // How long to time the first of the waiting tasks, so that all of them fill what is left.
  Seconds duration(std::span<const size_t> waiting, Seconds run_length, std::optional<Seconds> left) const;

 private:
  TuningState& state_;
  std::vector<std::optional<Config>> incumbents_;  // by task
};

}  // namespace autotune
