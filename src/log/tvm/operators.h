// What an AutoTVM task computes, as far as its name and arguments tell.
#pragma once

#include <string>

#include "support/json.h"

namespace autotune::tvm {

struct OperatorInfo {
  std::string summary;        // such as "conv2d 1x1024x14x14 * 2048x1024x1x1 /2"
  double flops = 0;           // 0 if it cannot be known
  Json spelling;              // as a task of a workload file; null if it cannot be recovered
  std::string obstacle;       // why not
  std::string template_name;  // as logged, such as "dense_small_batch.cuda"
  // Equal for rival templates of one operator, of which TVM uses the fastest. Empty if it cannot be known.
  std::string operation;
};

// A tensor is ["TENSOR", [dims], dtype] or, as in version 0.1's workloads, [dims..., dtype].
OperatorInfo recognise(const std::string& name, const Json::Array& arguments);

}  // namespace autotune::tvm
