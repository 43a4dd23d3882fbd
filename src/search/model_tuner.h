// `xgb` in a space with an estimate: the cost model ranks candidates, and each batch mixes exploration with
// descent.
//
// The model is never trusted alone. It knows nothing of a knob that has not been varied, so part of
// each batch is the leaders' neighbours; and it cannot recover from a wrong opinion of an algorithm
// that it never sees measured, so part is the best of each kind.
#pragma once

#include <memory>

#include "search/cost_model.h"
#include "search/tuner.h"

namespace autotune {

class ModelTuner : public Tuner {
 public:
  ModelTuner(const Space& space, uint64_t seed, std::shared_ptr<CostModel> model);

  void hint(const std::vector<Observation>& observations) override;

 private:
  struct Candidate {
    Point point;
    double cost = 0;  // the logarithm of its predicted time
  };
  using Candidates = std::vector<Candidate>;

  // One value of a knob whose values are names, such as an algorithm.
  struct Kind {
    size_t knob = 0;
    int32_t value = 0;
    int proposals = 0;

    bool includes(const Point& point) const { return point[knob] == value; }
  };

  std::vector<Point> choose(size_t count) override;
  void learn(const Observation& observation) override;

  // The untried ones among the points, cheapest first.
  Candidates ranked(std::vector<Point> points);
  std::vector<Point> drawn(size_t count);
  std::vector<Point> around(const std::vector<Point>& points) const;
  // The best of a ranked list, and the best of each kind.
  std::vector<Point> champions(const Candidates& candidates, size_t each) const;
  Candidates survey();
  Candidates beside_next_specialist();
  Candidates of_neglected_kind(const Candidates& candidates);
  std::optional<Point> take_best(const Candidates& candidates, const std::vector<Point>& batch);

  std::shared_ptr<CostModel> model_;
  size_t series_;
  std::vector<Kind> kinds_;
  std::vector<Point> shortlist_;  // the best of the last survey, from which the next one starts
  size_t turn_ = 0;
  size_t specialists_turn_ = 0;
};

}  // namespace autotune
