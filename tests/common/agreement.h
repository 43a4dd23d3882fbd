// Compares a kernel's last output, from the task's test data, with the naive loops'.
#pragma once

#include <cmath>
#include <vector>

#include "common/naive.h"
#include "task/task.h"

namespace autotune {

class NaiveResult {
 public:
  explicit NaiveResult(const Task& task)
      : NaiveResult(task.compute, naive_result(task.definition, test_arguments(task.compute))) {}
  NaiveResult(const Compute& compute, std::vector<double> expected)
      : expected_(std::move(expected)),
        tolerance_(
            tolerance_for(compute, compute.stages.back().output, {expected_.begin(), expected_.end()})) {}

  bool is_empty() const { return expected_.empty(); }

  // At half the tolerance, so that a kernel near the limit shows here and not in a user's run.
  size_t disagreements(const std::vector<float>& found) const {
    expect(found.size() == expected_.size(), "an output of the wrong size");
    size_t wrong = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      const double allowed = (tolerance_.absolute + tolerance_.relative * std::abs(expected_[i])) / 2;
      // Such as the maximum or the mean of nothing.
      const bool is_same = found[i] == expected_[i] || (std::isnan(found[i]) && std::isnan(expected_[i]));
      wrong +=
          is_same || (std::isfinite(expected_[i]) && std::abs(found[i] - expected_[i]) <= allowed) ? 0 : 1;
    }
    return wrong;
  }

 private:
  std::vector<double> expected_;
  Tolerance tolerance_;
};

}  // namespace autotune
