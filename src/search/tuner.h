// The search of one space: it proposes points, which are configs, and is told their times.
//
// This base class keeps the promises that all tuners make: the default comes first, no point is
// proposed twice, and a batch is short only when the space has no more. A subclass decides what to propose.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "search/untried.h"
#include "space/space.h"

namespace autotune {

struct Observation {
  Point point;
  std::optional<Seconds> seconds;  // nothing if it failed by its own fault
};

class Tuner {
 public:
  // The space must outlive the tuner. Left as it is, this class is the random tuner.
  Tuner(const Space& space, uint64_t seed);
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  virtual ~Tuner() = default;

  // Smaller batches learn sooner; larger ones keep the builders busy.
  virtual size_t preferred_batch() const { return 8; }

  // Up to `count` untried points. None means that the space is exhausted.
  std::vector<Point> propose(size_t count);

  // The point need not have been proposed: this is also how a log is replayed.
  void tell(const Observation& observation);
  // The point's binary equals an earlier one's.
  void tell_duplicate(const Point& point);
  // The point's trial said nothing about it, so it is to be proposed again, and soon.
  void retry(const Point& point);
  // Results from one other device or version. They guide the search, but nothing counts as tried.
  // Left as it is, the fastest few are proposed first.
  virtual void hint(const std::vector<Observation>& observations);

  // Points that are the best at one part of the task, such as its smallest size. A tuner may search near
  // them.
  void set_specialists(std::vector<Point> points) { specialists_ = std::move(points); }

  // Whether it has been proposed or told.
  bool has_tried(const Point& point) const { return !untried_.contains(point); }
  // The timed points, fastest first; at most `count`.
  std::vector<Point> leaders(size_t count) const;

 protected:
  // Up to `count` points, each taken from untried(). Random ones make up for any shortfall.
  virtual std::vector<Point> choose(size_t /*count*/) { return {}; }
  virtual void learn(const Observation&) {}

  const Space& space() const { return space_; }
  Untried& untried() { return untried_; }
  Random& random() { return random_; }
  size_t trials() const { return trials_; }
  const std::vector<Point>& specialists() const { return specialists_; }

 private:
  const Space& space_;
  Untried untried_;
  Random random_;
  std::deque<Point> urgent_;        // proposed before anything else, unless tried by then
  std::vector<Observation> timed_;  // fastest first
  std::vector<Point> specialists_;
  size_t trials_ = 0;
  int duplicates_in_a_row_ = 0;
};

}  // namespace autotune
