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
      : expected_(naive_result(task.definition, test_arguments(task.compute))),
        tolerance_(tolerance_for(task.compute, task.compute.stages.back().output,
                                 {expected_.begin(), expected_.end()})) {}

  // At half the tolerance, so that a kernel near the limit shows here and not in a user's run.
  size_t disagreements(const std::vector<float>& found) const {
    expect(found.size() == expected_.size(), "an output of the wrong size");
    size_t wrong = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      const double allowed = (tolerance_.absolute + tolerance_.relative * std::abs(expected_[i])) / 2;
      wrong += std::abs(found[i] - expected_[i]) <= allowed ? 0 : 1;
    }
    return wrong;
  }

 private:
  std::vector<double> expected_;
  Tolerance tolerance_;
};

}  // namespace autotune
