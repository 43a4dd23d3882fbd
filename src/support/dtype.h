// The element types of tensors. Whatever the type in memory, arithmetic is done in float32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace autotune {

enum class DType : uint8_t { kFloat32, kFloat16, kBFloat16 };

int size_of(DType dtype);
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
bool is_valid(DType dtype);

// The gap from 1 to the next value, and the least value above 0.
double precision_of(DType dtype);
double least_positive(DType dtype);

// Rounds to the nearest, ties to even.
void encode(DType dtype, std::span<const float> values, std::byte* elements);
void decode(DType dtype, const std::byte* elements, std::span<float> values);
void round_to(DType dtype, std::span<float> values);

}  // namespace autotune
