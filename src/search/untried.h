// Which points of a space have been handed out, and a way to find one that has not.
//
// A space cannot say how many points it has, and its grid may be far too large to walk. So the search
// goes from cheap to thorough: a few draws, the neighbours of all that was handed out, then the whole
// grid or, where that is too large, a great many draws. Only after all three is the space exhausted.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "space/space.h"

namespace autotune {

struct PointHash {
  size_t operator()(const Point& point) const;
};

using PointSet = std::unordered_set<Point, PointHash>;

// The number of knobs in which they differ.
int knobs_apart(const Point& a, const Point& b);

class Untried {
 public:
  explicit Untried(const Space& space);

  bool contains(const Point& point) const { return !taken_.contains(point); }
  // False if it was taken before.
  bool take(const Point& point);
  void put_back(const Point& point) { taken_.erase(point); }

  // Takes a point; nothing once the space is exhausted.
  std::optional<Point> take_any(Random& random);
  // Takes the next point in the grid's order, unless that is more than `steps` combinations away.
  std::optional<Point> take_next(int64_t steps);

 private:
  std::optional<Point> take_drawn(Random& random, int64_t draws);
  std::optional<Point> take_neighbour();

  const Space& space_;
  PointSet taken_;
  std::vector<Point> frontier_;  // taken points that may still have an untried neighbour
  std::optional<Point> cursor_;  // in the grid; nothing once it has been walked to its end
  bool exhausted_ = false;
};

}  // namespace autotune
