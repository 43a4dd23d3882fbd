// TVM keeps the fastest record of each workload for each of a target's keys, and for its model.
#pragma once

#include <string>
#include <vector>

namespace autotune::tvm {

// Those in which a record of this target string competes. auto_scheduler takes no notice of the model.
std::vector<std::string> slots_of(const std::string& target, bool by_model);

}  // namespace autotune::tvm
