// The operators that a task can name. A new one is a spec in `ops`, a reader and a row in this table.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "task/fields.h"
#include "task/task.h"

namespace autotune {

struct Operator {
  std::string name;
  std::vector<std::string> keys;  // besides op, name and count
  // Gives the Compute, operations, summary and a name for a task that has none.
  Task (*read)(Fields& fields) = nullptr;
  bool has_tensors = true;  // and so takes the keys dtype, epilogue, math and dims too
};

std::span<const Operator> operators();

}  // namespace autotune
