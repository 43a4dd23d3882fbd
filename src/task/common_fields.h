// The fields, checks and wording that several operators share.
#pragma once

#include <string>
#include <vector>

#include "ops/epilogue.h"
#include "ops/window.h"
#include "task/fields.h"

namespace autotune {

DType read_dtype(Fields& fields);
Epilogue read_epilogue(Fields& fields);

// From size, kernel, stride, dilation, pad and, if transposed, output_pad. Refuses an empty output.
Window read_window(Fields& fields, bool transposed);
Layout read_layout(Fields& fields, size_t rank);

// Refuses a task with tensors or loops so large that their indices could overflow.
void refuse_overflow(const Fields& fields, const std::vector<std::vector<int64_t>>& shapes,
                     const std::vector<int64_t>& loops);

// "56x56"
std::string shape_text(const std::vector<int64_t>& shape);
// " +bias +relu"
std::string epilogue_text(const Epilogue& epilogue);

}  // namespace autotune
