// The reference at a few boxes of an output. At the upper end of a range the whole of it would take longer
// than the tuning, and its inputs alone may fill hundreds of megabytes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/expectation.h"
#include "plan/plan.h"

namespace autotune {

// These take a Compute of fixed shapes.

// Roughly, the elements that evaluating it makes and the operations that it interprets.
double reference_cost(const Compute& compute);

struct Sample : Expectation {
  std::vector<Box>
      boxes;  // the first corner, the last, and some between; the values are of one after another
};

// At about that cost, for the test arguments unless others are given. The output has at least one axis and
// one element, and no stage is an update.
Sample sample_reference(const Compute& compute, TensorId output, double cost, int threads,
                        const Checkpoint& checkpoint, const TensorValues& arguments = {});

// Of each output that has elements: a sample if there is a cost and one can be taken, or else the whole.
std::map<TensorId, Sample> expected_outputs(const Compute& compute, std::optional<double> sample_cost,
                                            int threads, const Checkpoint& checkpoint,
                                            const TensorValues& arguments = {});

}  // namespace autotune
