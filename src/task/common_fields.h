// The fields, checks and wording that several operators share.
#pragma once

#include <string>
#include <vector>

#include "ops/window.h"
#include "task/extent_fields.h"

namespace autotune {

// `fallback` is one of the types. `why` gives the reason that other types are refused.
DType read_dtype_among(Fields& fields, std::string_view key, const std::vector<DType>& types, DType fallback,
                       std::string_view why = {});
// A float, or else an 8-bit integer.
DType read_dtype(Fields& fields, bool takes_bytes = false);

enum class WindowUse : uint8_t { kConvolution, kTransposed, kPool };

// An image's spatial extents.
Dims read_size(Fields& fields);
// From size, kernel, stride, dilation, pad and, by its use, output_pad or ceil_mode. Refuses an output that
// is always empty.
Window read_window(Fields& fields, WindowUse use);
Layout read_layout(Fields& fields, size_t rank);

// Of their upper ends. It cannot overflow.
double product(const Dims& extents);
// A shape that covers the input and all that a window reaches: offsets are calculated for padding too,
// before a guard discards them.
Dims reach_of(const Window& window, const Dim& batch, const Dim& channels);
// Refuses a task with tensors or loops so large that their indices could overflow.
void refuse_overflow(const Fields& fields, const std::vector<Dims>& shapes, const Dims& loops);

// "56x56"
std::string shape_text(const std::vector<int64_t>& shape);
// "1..32x56", with the bounds of each formula.
std::string shape_text(const Dims& shape);
// " groups 2", or nothing where every value is 1.
std::string unless_ones(std::string_view word, const std::vector<int64_t>& values);
// " stride 2x2 dilation 1x3"
std::string steps_text(const Window& window);
// " float16", or nothing for float32.
std::string dtype_text(DType dtype);

}  // namespace autotune
