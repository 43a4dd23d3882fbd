// The fields that say how the operands of an integer convolution or matrix product are quantised.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/operands.h"
#include "task/fields.h"

namespace autotune {

// An operator's own keys, and these fields'.
std::vector<std::string> with_integer_keys(std::vector<std::string> keys);

// None for a float `dtype`, which refuses these fields.
std::optional<IntegerOperands> read_integer_operands(Fields& fields, DType dtype);

// From [least, most]. None if that is the whole of the type.
std::optional<Range> promised_range(std::string_view key, const Json& given, DType dtype);

// " uint8 * int8 in -64..64", or as dtype_text for floats.
std::string operands_text(DType dtype, const std::optional<IntegerOperands>& integers);

}  // namespace autotune
