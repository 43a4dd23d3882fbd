// What `xgb` does in a space with no estimate, such as a user's own kernel.
//
// There every trial must teach as much as it can, and trees cannot say what they do not know. So a
// Gaussian process models the speed, and each trial goes where the speed could be highest. Trees fitted
// to other devices' logs give it one more feature, which it learns how far to trust.
#pragma once

#include "search/gaussian_process.h"
#include "search/knob_features.h"
#include "search/tuner.h"

namespace autotune {

class BayesianTuner : public Tuner {
 public:
  BayesianTuner(const Space& space, uint64_t seed);

  size_t preferred_batch() const override { return 4; }

 private:
  struct Candidates {
    std::vector<Point> points;
    size_t beside_leader = 0;  // the first so many are its neighbours
  };

  std::vector<Point> choose(size_t count) override;
  void learn(const Observation& observation) override { observations_.push_back(observation); }
  void learn_hints(const std::vector<Observation>& observations) override;

  FeatureMatrix features_of(const std::vector<Point>& points) const;
  void fit();
  Candidates candidates();

  KnobFeatures features_;
  std::vector<Observation> observations_;
  TrainingSet hints_;
  std::optional<BoostedTrees> hinted_speed_;
  std::optional<GaussianProcess> process_;  // made at the first fit, when the hints are known
  std::vector<Point> shortlist_;  // the best of the last candidates, from which the next ones spread
  size_t turn_ = 0;
};

}  // namespace autotune
