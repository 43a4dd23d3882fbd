// The field "epilogue" of a task.
#pragma once

#include <string>

#include "ops/epilogue.h"
#include "task/fields.h"

namespace autotune {

// `dtype` is the task's, and `result` that of the value before the first step.
Epilogue read_epilogue(Fields& fields, DType dtype, DType result);

// " +bias +relu"
std::string epilogue_text(const Epilogue& epilogue);

}  // namespace autotune
