// Predicts which points of a space are fast, from the trials so far.
//
// It serves spaces that have estimates, and learns only their error, log(measured / estimate). That is
// alike from task to task, so the few trials of each pay for all of a family, and an untrained model
// is simply the estimate.
#pragma once

#include <optional>
#include <vector>

#include "search/boosted_trees.h"
#include "search/tuner.h"

namespace autotune {

class CostModel {
 public:
  // Opens a series: observations whose times may be compared, as those of one task on one device.
  // `trust` scales their weight.
  size_t open_series(double trust);
  void add(size_t series, const Space& space, const Observation& observation);

  // The logarithm of each point's time, give or take one constant. Trains first, if the data has
  // grown enough to be worth it. Should training or predicting fail, the estimates stand alone.
  std::vector<double> log_times(const Space& space, const std::vector<Point>& points);

 private:
  struct Example {
    std::vector<float> features;
    Seconds estimate = 0;
    std::optional<Seconds> seconds;
  };
  struct Series {
    double trust = 1;
    std::vector<Example> examples;
  };

  void train_if_due();
  static void add_examples(const Series& series, size_t most, TrainingSet& set);

  std::vector<Series> series_;
  std::optional<BoostedTrees> trees_;
  size_t trained_on_ = 0;
  size_t added_since_ = 0;
};

}  // namespace autotune
