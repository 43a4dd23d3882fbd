// The sizes at which the trials of a ranged task are timed, and those at which they are only checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/sizes_text.h"
#include "log/outcome.h"
#include "measure/references.h"
#include "task/task.h"

namespace autotune {

// With their weights and no times, in order of work. None if the task's sizes are fixed.
std::vector<SizeTime> timed_sizes(const Task& task);

struct TrialSize {
  SizeTime at;  // its weight is 0 unless it is timed
  CheckedCall call;
  // Trials take turns with the odd sizes: each meets only those of one number below kOddTurns.
  std::optional<int> turn;

  bool is_timed() const { return at.weight > 0; }
};
using TrialSizes = std::vector<TrialSize>;

inline constexpr int kOddTurns = 3;

// In order of work: the timed sizes, both ends of the ranges, 1, the corners where one size is at an end and
// the others are not, and odd sizes that leave partial tiles.
TrialSizes trial_sizes(const Task& task);

}  // namespace autotune
