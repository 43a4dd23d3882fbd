#include "support/dtype.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>

namespace autotune {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
  double precision = 0;
  double least_positive = 0;
};

// In the order of DType.
constexpr Traits kTraits[] = {{"float32", 4, 0x1p-23, 0x1p-149},
                              {"float16", 2, 0x1p-10, 0x1p-24},
                              {"bfloat16", 2, 0x1p-7, 0x1p-133},
                              {"float64", 8, 0x1p-52, 0x1p-1074},
                              {"int8", 1},
                              {"uint8", 1},
                              {"int16", 2},
                              {"uint16", 2},
                              {"int32", 4},
                              {"uint32", 4},
                              {"int64", 8},
                              {"uint64", 8},
                              {"bool", 1},
                              {"word", 4}};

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

// Each says how its type is stored, and converts to and from it.
template <typename T>
struct Plain {
  using Stored = T;
  static T to_stored(auto value) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (value >= static_cast<double>(Limits::max())) return Limits::max();
      return value > static_cast<double>(Limits::min()) ? static_cast<T>(std::floor(value)) : Limits::min();
    } else {
      return static_cast<T>(value);
    }
  }
  static T from_stored(T stored) { return stored; }
};

template <uint16_t (*kTo)(float), float (*kFrom)(uint16_t)>
struct Narrow {
  using Stored = uint16_t;
  static uint16_t to_stored(auto value) { return kTo(static_cast<float>(value)); }
  static float from_stored(uint16_t stored) { return kFrom(stored); }
};

struct Truth {
  using Stored = uint8_t;
  static uint8_t to_stored(auto value) { return value != 0 ? 1 : 0; }
  static bool from_stored(uint8_t stored) { return stored != 0; }
};

void with_codec(DType dtype, const auto& use) {
  switch (dtype) {
    case DType::kFloat32: return use(Plain<float>());
    case DType::kFloat16: return use(Narrow<to_half, from_half>());
    case DType::kBFloat16: return use(Narrow<to_bfloat, from_bfloat>());
    case DType::kFloat64: return use(Plain<double>());
    case DType::kInt8: return use(Plain<int8_t>());
    case DType::kUInt8: return use(Plain<uint8_t>());
    case DType::kInt16: return use(Plain<int16_t>());
    case DType::kUInt16: return use(Plain<uint16_t>());
    case DType::kInt32: return use(Plain<int32_t>());
    case DType::kWord:
    case DType::kUInt32: return use(Plain<uint32_t>());
    case DType::kInt64: return use(Plain<int64_t>());
    case DType::kUInt64: return use(Plain<uint64_t>());
    case DType::kBool: return use(Truth());
  }
}

template <typename Number>
void encode_all(DType dtype, std::span<const Number> values, std::byte* elements) {
  with_codec(dtype, [&](auto codec) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto stored = codec.to_stored(values[i]);
      std::memcpy(elements + i * sizeof stored, &stored, sizeof stored);
    }
  });
}

template <typename Number>
void decode_all(DType dtype, const std::byte* elements, std::span<Number> values) {
  with_codec(dtype, [&](auto codec) {
    for (size_t i = 0; i < values.size(); ++i) {
      typename decltype(codec)::Stored stored{};
      std::memcpy(&stored, elements + i * sizeof stored, sizeof stored);
      values[i] = static_cast<Number>(codec.from_stored(stored));
    }
  });
}

}  // namespace

int size_of(DType dtype) { return traits_of(dtype).bytes; }
std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
bool is_valid(DType dtype) { return static_cast<size_t>(dtype) < std::size(kTraits); }
double precision_of(DType dtype) { return traits_of(dtype).precision; }
double least_positive(DType dtype) { return traits_of(dtype).least_positive; }

std::string_view c_type_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kInt8: return "signed char";
    case DType::kBool:
    case DType::kUInt8: return "unsigned char";
    case DType::kInt16: return "short";
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kUInt16: return "unsigned short";
    case DType::kInt32: return "int";
    case DType::kWord:
    case DType::kUInt32: return "unsigned";
    case DType::kInt64: return "long long";
    case DType::kUInt64: break;
  }
  return "unsigned long long";
}

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < static_cast<size_t>(DType::kBool); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  for (const Traits& traits : kTraits) names.emplace_back(traits.name);
  names.resize(static_cast<size_t>(DType::kBool));
  return names;
}

void encode_one(DType dtype, double value, std::byte* element) {
  encode_all<double>(dtype, {&value, 1}, element);
}

double decode_one(DType dtype, const std::byte* element) {
  double value = 0;
  decode_all<double>(dtype, element, {&value, 1});
  return value;
}

void encode(DType dtype, std::span<const float> values, std::byte* elements) {
  encode_all(dtype, values, elements);
}
void decode(DType dtype, const std::byte* elements, std::span<float> values) {
  decode_all(dtype, elements, values);
}

void round_to(DType dtype, std::span<float> values) {
  with_codec(dtype, [&](auto codec) {
    for (float& value : values) value = static_cast<float>(codec.from_stored(codec.to_stored(value)));
  });
}

int64_t wrap_to(DType dtype, int64_t integer) {
  if (dtype == DType::kBool) return integer != 0 ? 1 : 0;
  const int spare = 64 - 8 * size_of(dtype);
  const uint64_t high = static_cast<uint64_t>(integer) << spare;
  return is_unsigned(dtype) ? static_cast<int64_t>(high >> spare) : static_cast<int64_t>(high) >> spare;
}

void encode_integer(DType dtype, int64_t integer, std::byte* element) {
  const int64_t wrapped = wrap_to(dtype, integer);
  std::memcpy(element, &wrapped, size_of(dtype));
}

int64_t decode_integer(DType dtype, const std::byte* element) {
  int64_t integer = 0;
  std::memcpy(&integer, element, size_of(dtype));
  return wrap_to(dtype, integer);
}

}  // namespace autotune
