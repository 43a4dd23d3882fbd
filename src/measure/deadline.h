// When to stop waiting for another process: at an interrupt, or at the end of the run's time.
#pragma once

#include <optional>

#include "support/interrupt.h"
#include "support/strands.h"
#include "support/units.h"

namespace autotune {

// Thrown to abandon a batch. It never leaves this folder.
struct OutOfTime : std::exception {};

class Deadline {
 public:
  // The longest wait between two checks. Waking more often would disturb the kernel being timed.
  static constexpr Seconds kTick = 0.05;

  explicit Deadline(std::optional<Seconds> end = std::nullopt) : end_(end) {}

  // Throws Interrupted, or OutOfTime once the deadline is `grace` behind.
  void check(Seconds grace = 0) const {
    throw_if_interrupted();
    if (end_ && monotonic_now() >= *end_ + grace) throw OutOfTime();
  }

  // Gives way to the other strands until the condition holds.
  void wait(const Condition& until) const {
    while (!until()) {
      check();
      give_way(kTick, until);
    }
  }

 private:
  std::optional<Seconds> end_;  // on the monotonic clock
};

}  // namespace autotune
