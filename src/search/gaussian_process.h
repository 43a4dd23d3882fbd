// A Gaussian process over points of [0, 1]^n: a guess at each, and how far it can be trusted.
//
// Two points are apart by the sum of weight * distance over the features, where no distance is over 1. Their
// correlation has a wide part, exp(-apart), which carries trends across the space, and a narrow part, which
// leaves room for a config that is much faster than those around it. The weights and the noise are learnt,
// a little with each fit, so the process finds out which features matter. The only file that speaks to Eigen.
#pragma once

#include <memory>
#include <vector>

#include "search/boosted_trees.h"

namespace autotune {

class GaussianProcess {
 public:
  // A weight for each feature, from which its learning starts, and the narrow part's share of the variance.
  GaussianProcess(const std::vector<double>& usual_weights, double narrow_share);
  GaussianProcess(const GaussianProcess&) = delete;
  GaussianProcess& operator=(const GaussianProcess&) = delete;
  ~GaussianProcess();

  // The time grows with the cube of the examples.
  void fit(const FeatureMatrix& examples, const std::vector<float>& values);

  // After a fit. The rest refer to these candidates by position.
  void consider(const FeatureMatrix& candidates);
  // The mean, plus so many standard deviations.
  double optimistic_value(size_t candidate, double deviations) const;
  // The candidate is about to be measured, which leaves less to learn from those like it.
  void expect_measurement(size_t candidate);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace autotune
