// What this CPU can do at the most, measured with kernels that do nothing else.
#pragma once

#include "support/units.h"
#include "target/target.h"
#include "task/task.h"

namespace autotune::bench {

struct Roofline {
  double flops = 0;       // a second
  double cold_bytes = 0;  // a second, read from memory

  // By the task's definition, so an algorithm that saves arithmetic can be faster.
  Seconds least_time(const Task& task, CacheMode cache) const;
};

Roofline measure_roofline(const Target& target);

}  // namespace autotune::bench
