// Which knobs go with a task's speed: a one-way analysis of variance of log time, knob by knob.
//
// It needs only sums, so no trial is kept. A tuner does not sample evenly, so this shows what went together
// in the search, and not what changing one knob would do.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "log/record.h"

namespace autotune {

struct KnobEffect {
  std::string knob;      // "BLOCK[1]" for a part of a list
  double explained = 0;  // of the variance, less what chance would explain
  std::string fastest;   // the values with the least and the greatest geometric mean
  std::string slowest;
  double ratio = 1;  // of those means
};

class KnobTimes {
 public:
  // Each new value takes one from `room`, and is left out if there is none.
  void add(const Config& config, Seconds seconds, size_t& room);
  // The strongest first, without those that chance would explain.
  std::vector<KnobEffect> effects() const;

 private:
  struct ValueTimes {
    double trials = 0;
    double mean = 0;
    double squares = 0;  // of the distances from the mean
  };
  using TimesByValue = std::map<std::string, ValueTimes>;  // by value

  void add_value(const std::string& knob, const Json& value, double log_time, size_t& room);
  static std::optional<KnobEffect> effect_of(const std::string& knob, const TimesByValue& groups);

  std::map<std::string, TimesByValue> knobs_;
};

}  // namespace autotune
