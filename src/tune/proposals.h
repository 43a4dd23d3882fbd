// What is worth timing in place: layouts, other configs for a step, and runs of steps to fuse.
#pragma once

#include <vector>

#include "compile/arrangement.h"
#include "log/standings.h"

namespace autotune {

struct Proposal {
  std::string key;
  std::vector<model::StepRun> runs;  // all that have the key
  Config config;
  Seconds promise = 0;  // a guess at what it saves; only the order matters

  bool overlaps(const Proposal& other) const;
};

// The arrangement that proposals would change, and how long each of its steps takes.
struct Incumbent {
  const model::Model& model;
  const model::Arranger& arranger;
  const model::Tuning& tuning;
  const Standings& standings;
  std::vector<Seconds> seconds;  // a fused run's are its last step's
};

// For the arrays of a dense model that only `open` steps touch. Its runs are of that model's steps too.
std::vector<Proposal> other_layouts(const model::Model& dense, const std::vector<Seconds>& seconds,
                                    const std::vector<bool>& open);
// For the steps that run alone: their tasks' finalists, and other ways to share the work among the threads.
// Glue has no trials, so it gets the best guesses of its space.
std::vector<Proposal> other_configs(const Incumbent& incumbent);
// Runs that are not yet fused, or that hold a fused one.
std::vector<Proposal> new_fusions(const Incumbent& incumbent);
// For the fused runs: other bands, other configs within them, and parting them again.
std::vector<Proposal> other_bands(const Incumbent& incumbent);

}  // namespace autotune
