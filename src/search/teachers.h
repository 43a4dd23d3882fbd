// What results from other devices or versions suggest trying.
//
// A teacher's fastest configs are mostly small variations of one. So after its best, it suggests only the
// best of those that are far from all that it has suggested: where one kind of config does not carry over
// to this device, another may.
#pragma once

#include <vector>

#include "search/tuner.h"

namespace autotune {

class Teachers {
 public:
  explicit Teachers(const Space& space);

  void add(std::vector<Observation> observations);

  size_t count() const { return suggestions_of_each_.size(); }
  // Every teacher's first, then every teacher's second, and so on. The default is not among them.
  const std::vector<Point>& suggestions() const { return suggestions_; }
  // The fastest configs of the teachers, however alike.
  const std::vector<Point>& favourites() const { return favourites_; }

 private:
  Point default_;
  int far_ = 0;  // in knobs that differ
  std::vector<std::vector<Point>> suggestions_of_each_;
  std::vector<Point> suggestions_;
  std::vector<Point> favourites_;
};

}  // namespace autotune
