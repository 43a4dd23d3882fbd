// The element types of tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

// A bool is one byte, 0 or 1. A word is four bytes that hold several narrow elements, the first in the lowest
// bits. Only the scheduler makes words, and they act as uint32s.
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
  kUInt64,
  kBool,
  kWord
};

int size_of(DType dtype);
std::string_view name_of(DType dtype);
// Those that a workload may name: all but bool and word.
std::optional<DType> dtype_named(std::string_view name);
std::vector<std::string> dtype_names();
bool is_valid(DType dtype);
inline bool is_float(DType dtype) { return dtype < DType::kInt8; }
inline bool is_short_float(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
inline bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::kBool; }
inline bool is_unsigned(DType dtype) { return name_of(dtype).starts_with('u') || dtype >= DType::kBool; }
// In which kernels calculate with its elements.
inline DType arithmetic_type(DType dtype) { return is_short_float(dtype) ? DType::kFloat32 : dtype; }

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

// For integers and bools, exactly. The 64 bits hold a signed type extended by its sign, and another by zeros.
int64_t wrap_to(DType dtype, int64_t integer);
void encode_integer(DType dtype, int64_t integer, std::byte* element);
int64_t decode_integer(DType dtype, const std::byte* element);

}  // namespace autotune
