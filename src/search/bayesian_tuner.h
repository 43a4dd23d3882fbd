// What `xgb` does in a space with no estimate, such as a user's own kernel.
//
// There every trial must teach as much as it can, and trees cannot say what they do not know. So a
// Gaussian process models how the configs rank, and each trial goes where the rank could be highest.
//
// A teacher's best config is often good here too, and yet far from the best, and a model that has seen it
// spends its trials around it. So the trials that teachers suggest are kept from the model until one is
// clearly ahead of the search's own. Until then the search makes the choices that it would have made alone,
// and a bad teacher costs only those few trials.
#pragma once

#include "search/gaussian_process.h"
#include "search/knob_features.h"
#include "search/odd_sizes.h"
#include "search/teachers.h"
#include "search/tuner.h"

namespace autotune {

// What was chosen by its results on recorded spaces. `scripts/bench/search` chooses among others too.
struct BayesianSettings {
  double odd_size_penalty = 0.2;  // expected of each, in ranks from 0 to 1
  double largest_count = 32;      // see OddSizes
  double narrow_share = 0.1;      // see GaussianProcess
  double rank_power = 2;          // above 1, the model spends more of itself on the fast configs
  double first_optimism = 3.4;    // in standard deviations
  double last_optimism = 5;
};

class BayesianTuner : public Tuner {
 public:
  BayesianTuner(const Space& space, uint64_t seed, const BayesianSettings& settings = {});

  size_t preferred_batch() const override;
  void hint(const std::vector<Observation>& observations) override { teachers_.add(observations); }

 private:
  std::vector<Point> choose(size_t count) override;
  void learn(const Observation& observation) override;

  std::vector<Point> due_suggestions() const;
  void review_suggestions();
  void add_example(const Observation& observation);
  bool is_opening() const;

  std::optional<Point> draw();
  std::vector<Point> candidates();
  FeatureMatrix features_of(const std::vector<Point>& points) const;
  double prior_of(const Point& point) const;
  void fit();
  void add_drawn(std::vector<Point>& batch, size_t count);
  void add_promising(std::vector<Point>& batch, size_t count);

  BayesianSettings settings_;
  KnobFeatures features_;
  OddSizes odd_sizes_;
  GaussianProcess process_;
  Random own_random_;                  // which the suggested trials leave alone
  std::vector<Observation> examples_;  // what the model learns from, in order
  std::vector<Observation> fastest_;   // the first few of them, fastest first
  std::vector<Point> shortlist_;       // the best of the last candidates, from which the next ones spread

  Teachers teachers_;
  PointSet suggested_;
  std::vector<Observation> withheld_;  // their results, so far kept from the model
  bool trusts_teachers_ = false;
};

}  // namespace autotune
