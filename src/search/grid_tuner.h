// `grid`: the points in the order of the grid, the first knob fastest.
#pragma once

#include "search/tuner.h"

namespace autotune {

class GridTuner : public Tuner {
 public:
  using Tuner::Tuner;

 private:
  std::vector<Point> choose(size_t count) override {
    // Long stretches of a grid can hold nothing new. The walk crosses them over several batches.
    constexpr int64_t kLongestWalk = 20'000;
    std::vector<Point> batch;
    while (batch.size() < count) {
      std::optional<Point> point = untried().take_next(kLongestWalk);
      if (!point) break;
      batch.push_back(std::move(*point));
    }
    return batch;
  }
};

}  // namespace autotune
