// What a GPU's driver says of an open device.
#pragma once

#include <string>

#include "plan/plan.h"
#include "runtime/c_runtime.h"
#include "target/target.h"

namespace autotune {

struct GpuFacts {
  Target target;
  // The device's own limits. The target's are for planning, and may be more cautious.
  Extents max_grid;
  Extents max_block;
  int64_t max_shared_bytes = 0;
  bool checks_bounds = false;  // it reports a stray access itself, which a canary would hide from it
  bool is_pocl_on_cpu = false;

  bool compiles_at_first_launch() const { return is_pocl_on_cpu; }
};

inline std::string text_of(const at_failure& failure) { return failure.text != nullptr ? failure.text : ""; }

}  // namespace autotune
