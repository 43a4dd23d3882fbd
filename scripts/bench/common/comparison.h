// A whole benchmark: races each task's tuned kernel against some libraries, and prints a table for each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/roofline.h"
#include "common/selection.h"
#include "common/tuned_kernels.h"
#include "support/error.h"
#include "workload/workload_file.h"

namespace autotune::bench {

struct Library {
  std::string name;
  std::string version;
  // Offers nothing for a task that is not its kind.
  std::function<void(const Task&, Selection&)> offer_kernels;
  float slack = 2;  // see ReferenceOutputs
};

// A workload with only operators. Throws InputError for a user's kernel or a recorded table, which no library
// has.
Workload read_operators(const std::string& path);

// A task or a library that fails is reported and left out, which makes the result incomplete.
ExitStatus compare(const Workload& workload, TunedKernels& tuned, const std::vector<Library>& libraries,
                   Pace pace, std::optional<Roofline> roofline = std::nullopt);

}  // namespace autotune::bench
