// The element types of tensors. Whatever the type in memory, generated kernels calculate in float32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

// Tasks use the first three. The rest are for users' own kernels and for the ends of a model.
enum class DType : uint8_t {
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat64,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64
};

int size_of(DType dtype);
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::vector<std::string> dtype_names();
bool is_valid(DType dtype);
inline bool is_integer(DType dtype) { return dtype >= DType::kInt8; }
inline bool is_unsigned(DType dtype) { return name_of(dtype).starts_with('u'); }

// In C. The 16-bit floats are known by their bits.
std::string_view c_type_of(DType dtype);

// The gap from 1 to the next value, and the least value above 0. Both are 0 for an integer, which is exact.
double precision_of(DType dtype);
double least_positive(DType dtype);

// A float rounds to the nearest, ties to even. An integer rounds down, and stops at the ends of its range.
void encode_one(DType dtype, double value, std::byte* element);
double decode_one(DType dtype, const std::byte* element);
void encode(DType dtype, std::span<const float> values, std::byte* elements);
void decode(DType dtype, const std::byte* elements, std::span<float> values);
void round_to(DType dtype, std::span<float> values);

}  // namespace autotune
