// A recorded space, and searches of it in the batches that `tune` uses.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "search/tuner.h"
#include "task/recorded.h"

namespace autotune::bench {

using Trials = std::vector<Observation>;
using MakeTuner = std::function<std::unique_ptr<Tuner>(const Space& space, uint64_t seed)>;

MakeTuner tuner_named(const std::string& name);

struct Seeds {
  int first = 0;
  int count = 0;
};

class Recording {
 public:
  explicit Recording(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  // Random search solves it in 50 trials, so it tells nothing apart.
  bool is_easy() const { return is_easy_; }
  bool has_configs_of(const Recording& other) const { return space_.members() == other.space_.members(); }

  Trials whole_table() const;
  // It ends early at a time of `enough`.
  Trials search(const MakeTuner& make, uint64_t seed, size_t budget, Seconds enough = 0) const;
  // For each budget and each seed, the best speed found as a fraction of the optimum. The budgets rise.
  std::vector<std::vector<double>> fractions(const MakeTuner& make, Seeds seeds,
                                             const std::vector<size_t>& budgets) const;

 private:
  Observation observe(const Point& point) const;

  std::string name_;
  RecordedSpace space_;
  Seconds optimum_ = 0;
  bool is_easy_ = false;
};

using Recordings = std::deque<Recording>;

double mean_of(const std::vector<double>& values);

}  // namespace autotune::bench
