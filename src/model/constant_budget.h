// The memory and the work that a model's constants may take on the host. A few bytes of ONNX can describe
// terabytes of them, so each is charged by its shape before it is read or calculated.
#pragma once

#include <string>

#include "onnx/graph.h"

namespace autotune::model {

// Its calls throw InputError, which names the constant.
class ConstantBudget {
 public:
  explicit ConstantBudget(const graph::Graph& graph);

  // Before a value's data is asked for.
  void read(const graph::Value& value);
  // `working_bytes` are needed only meanwhile.
  void calculate(const std::string& name, int64_t bytes, double working_bytes = 0);
  // In the evaluator's simplest operations, of about a nanosecond each.
  void work(const std::string& name, double operations);

 private:
  void hold(const std::string& name, int64_t bytes, double working_bytes);

  double memory_;
  double most_calculated_ = graph::kMostCalculatedBytes;
  double most_operations_ = 0x1p32;
  double operations_ = 0;
  double calculated_ = 0;
  double held_ = 0;
};

}  // namespace autotune::model
