// `ga`: a steady-state genetic algorithm, whose population is the fastest points so far.
#pragma once

#include "search/tuner.h"

namespace autotune {

class GeneticTuner : public Tuner {
 public:
  using Tuner::Tuner;

 private:
  std::vector<Point> choose(size_t count) override;
  const Point& parent_from(const std::vector<Point>& population);
  std::optional<Point> child_of(const Point& mother, const Point& father);
};

}  // namespace autotune
