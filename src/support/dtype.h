// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace autotune {

enum class DType : uint8_t { kFloat32 };

int size_of(DType dtype);
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

}  // namespace autotune
