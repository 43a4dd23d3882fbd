#include "support/dtype.h"

#include <bit>
#include <cstring>
#include <iterator>

namespace autotune {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
  double precision;
  double least_positive;
};

// In the order of DType. Kernels flush float32's subnormals to zero, and with them bfloat16's.
constexpr Traits kTraits[] = {
    {"float32", 4, 0x1p-23, 0x1p-126}, {"float16", 2, 0x1p-10, 0x1p-24}, {"bfloat16", 2, 0x1p-7, 0x1p-126}};

const Traits& traits_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

constexpr uint32_t kInfinityBits = 0x7f800000;
constexpr uint32_t kHalfBiasGap = 112 << 23;

uint16_t to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (size >= std::bit_cast<uint32_t>(65536.0F)) return sign | (size > kInfinityBits ? 0x7e00 : 0x7c00);
  // Beside 0.5 a float32 has just the resolution of a subnormal float16, so the addition rounds.
  if (size < std::bit_cast<uint32_t>(0x1p-14F)) {
    return sign |
           (std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  }
  return sign | (size - kHalfBiasGap + 0xfff + (size >> 13 & 1)) >> 13;
}

float from_half(uint16_t half) {
  const uint32_t size = half & 0x7fff;
  const uint32_t bits = size < 0x400 ? std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F)
                                     : (size << 13) + (size >= 0x7c00 ? 2 * kHalfBiasGap : kHalfBiasGap);
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

uint16_t to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7fffffff) > kInfinityBits ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float from_bfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace

int size_of(DType dtype) { return traits_of(dtype).bytes; }
std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
bool is_valid(DType dtype) { return static_cast<size_t>(dtype) < std::size(kTraits); }
double precision_of(DType dtype) { return traits_of(dtype).precision; }
double least_positive(DType dtype) { return traits_of(dtype).least_positive; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kTraits); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

void encode(DType dtype, std::span<const float> values, std::byte* elements) {
  const auto each = [&](auto convert) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto element = convert(values[i]);
      std::memcpy(elements + i * sizeof element, &element, sizeof element);
    }
  };
  switch (dtype) {
    case DType::kFloat32: return each([](float value) { return value; });
    case DType::kFloat16: return each([](float value) { return to_half(value); });
    case DType::kBFloat16: return each([](float value) { return to_bfloat(value); });
  }
}

void decode(DType dtype, const std::byte* elements, std::span<float> values) {
  const auto each = [&](auto element, auto convert) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, elements + i * sizeof element, sizeof element);
      values[i] = convert(element);
    }
  };
  switch (dtype) {
    case DType::kFloat32: return each(float{}, [](float value) { return value; });
    case DType::kFloat16: return each(uint16_t{}, [](uint16_t bits) { return from_half(bits); });
    case DType::kBFloat16: return each(uint16_t{}, [](uint16_t bits) { return from_bfloat(bits); });
  }
}

void round_to(DType dtype, std::span<float> values) {
  if (dtype == DType::kFloat32) return;
  for (float& value : values)
    value = dtype == DType::kFloat16 ? from_half(to_half(value)) : from_bfloat(to_bfloat(value));
}

}  // namespace autotune
