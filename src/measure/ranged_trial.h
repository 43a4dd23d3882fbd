// One trial of a task whose sizes vary: the same code is run at one size after another, the small ones first.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compile/planner.h"
#include "log/outcome.h"
#include "measure/trial_sizes.h"
#include "worker/protocol.h"

namespace autotune {

// How hard to look at a config.
struct TrialTerms {
  Sampling sampling;
  std::optional<Timing> winner;  // so far; a config that is far behind it at a size gets few samples there
  bool was_checked = false;      // in an earlier trial, so the timed sizes and the test data are enough
};

// Checks the binary at the size in this position, and returns the samples. Throws if it is wrong.
using RunAtSize = std::function<std::vector<Seconds>(size_t size, const Sampling& sampling)>;

inline const Sampling kOnlyChecked{.most_samples = 0};

// The positions of the short calls that every trial of this binary begins with, and does not time.
std::vector<size_t> opening_checks(const TrialSizes& sizes, const Binary& binary);

Timing run_ranged_trial(const TrialSizes& sizes, const Binary& binary, const TrialTerms& terms,
                        const RunAtSize& run);

// One timing from several of the same config: each size has its median.
Timing pooled_by_size(const std::vector<Timing>& turns);

}  // namespace autotune
