// Compares an output of an integer task with the naive loops', bit for bit.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <vector>

#include "common/naive_integers.h"
#include "common/random_integer_tasks.h"

namespace autotune {

class IntegerCase {
 public:
  // The definition and the Compute are at the same fixed sizes.
  IntegerCase(const Json& definition, const Compute& compute, uint64_t seed)
      : arguments_(integer_arguments(compute, seed)),
        expected_(naive::IntegerTask(definition, arguments_).values()) {}

  const TensorValues& arguments() const { return arguments_; }

  // Empty if there is none.
  std::string first_difference(const Elements& found) const {
    if (found.size() != std::ssize(expected_)) return "an output of the wrong size";
    for (int64_t i = 0; i < found.size(); ++i) {
      const double value = found.number(i);
      if (value != expected_[i] && !(std::isnan(value) && std::isnan(expected_[i])))
        return fmt::format("element {} is {}, not {}", i, value, expected_[i]);
    }
    return {};
  }

 private:
  TensorValues arguments_;
  std::vector<double> expected_;
};

}  // namespace autotune
