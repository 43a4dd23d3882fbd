// What a config of a ranged task must beat to be of any use: the winner, or else the fastest at some size.
#pragma once

#include <span>
#include <vector>

#include "log/outcome.h"

namespace autotune {

struct Leaders {
  Timing winner;
  std::vector<Seconds> fastest;  // at each timed size, among the configs that pack their constants as it does

  // These may be the times at only the first few sizes.
  bool are_beaten_at_a_size(std::span<const SizeTime> times, const std::string& packing) const;
  bool are_rivalled_by(const Timing& timing) const;
  void add(const Timing& timing);
};

}  // namespace autotune
