// The fields, checks and wording that several operators share.
#pragma once

#include <string>
#include <vector>

#include "ops/epilogue.h"
#include "ops/window.h"
#include "task/fields.h"

namespace autotune {

inline constexpr size_t kMaxRank = 16;

DType read_dtype(Fields& fields);
Epilogue read_epilogue(Fields& fields);

// A list of extents, which may be empty. It is not recorded.
std::vector<int64_t> shape_from(std::string_view key, const Json& list);

enum class WindowUse : uint8_t { kConvolution, kTransposed, kPool };

// An image's spatial extents.
std::vector<int64_t> read_size(Fields& fields);
// From size, kernel, stride, dilation, pad and, by its use, output_pad or ceil_mode. Refuses an empty output.
Window read_window(Fields& fields, WindowUse use);
Layout read_layout(Fields& fields, size_t rank);

// It cannot overflow.
double product(const std::vector<int64_t>& extents);
// A shape that covers the input and all that a window reaches: offsets are calculated for padding too,
// before a guard discards them.
std::vector<int64_t> reach_of(const Window& window, int64_t batch, int64_t channels);
// Refuses a task with tensors or loops so large that their indices could overflow.
void refuse_overflow(const Fields& fields, const std::vector<std::vector<int64_t>>& shapes,
                     const std::vector<int64_t>& loops);

// "56x56"
std::string shape_text(const std::vector<int64_t>& shape);
// " groups 2", or nothing where every value is 1.
std::string unless_ones(std::string_view word, const std::vector<int64_t>& values);
// " stride 2x2 dilation 1x3"
std::string steps_text(const Window& window);
// " float16", or nothing for float32.
std::string dtype_text(DType dtype);
// " +bias +relu"
std::string epilogue_text(const Epilogue& epilogue);

}  // namespace autotune
