#include "onnx/element_type.h"

#include <algorithm>
#include <variant>

#include "support/error.h"

namespace autotune::graph {
namespace {

using Meaning = std::variant<DType, const NarrowType*, std::string_view>;

// clang-format off
constexpr NarrowType kUInt4{"uint4", 4, DType::kUInt8, 15};
constexpr NarrowType kInt4{"int4", 4, DType::kInt8, 7};
constexpr NarrowType kUInt2{"uint2", 2, DType::kUInt8, 3};
constexpr NarrowType kInt2{"int2", 2, DType::kInt8, 1};
constexpr NarrowType kE2M1{"float4e2m1", 4, DType::kFloat32, 6, 1, 1};
constexpr NarrowType kE4M3Fn{"float8e4m3fn", 8, DType::kFloat32, 448, 3, 7, NarrowType::Specials::kNanIsLargest};
constexpr NarrowType kE4M3Fnuz{"float8e4m3fnuz", 8, DType::kFloat32, 240, 3, 8, NarrowType::Specials::kNanIsMinusZero};
constexpr NarrowType kE5M2{"float8e5m2", 8, DType::kFloat32, 57344, 2, 15, NarrowType::Specials::kIeee};
constexpr NarrowType kE5M2Fnuz{"float8e5m2fnuz", 8, DType::kFloat32, 57344, 2, 16, NarrowType::Specials::kNanIsMinusZero};
constexpr NarrowType kE8M0{"float8e8m0", 8, DType::kFloat32, 0x1p127, 0, 127, NarrowType::Specials::kPowersOfTwoOnly};

constexpr Meaning kByNumber[] = {
    "unknown", DType::kFloat32, DType::kUInt8, DType::kInt8, DType::kUInt16,
    DType::kInt16, DType::kInt32, DType::kInt64, "string", DType::kBool,
    DType::kFloat16, DType::kFloat64, DType::kUInt32, DType::kUInt64, "complex64",
    "complex128", DType::kBFloat16, &kE4M3Fn, &kE4M3Fnuz, &kE5M2,
    &kE5M2Fnuz, &kUInt4, &kInt4, &kE2M1, &kE8M0,
    &kUInt2, &kInt2, "float6e2m3", "float6e3m2"};
// clang-format on

const Meaning& meaning_of(int64_t number) {
  return kByNumber[number >= 0 && number < std::ssize(kByNumber) ? number : 0];
}

}  // namespace

ElementType::ElementType(DType dtype) : number_(std::ranges::find(kByNumber, Meaning(dtype)) - kByNumber) {}

ElementType ElementType::numbered(int64_t number) {
  ElementType type;
  type.number_ = number;
  return type;
}

bool ElementType::is_readable() const {
  return !std::holds_alternative<std::string_view>(meaning_of(number_));
}

const NarrowType* ElementType::narrow() const {
  const auto* type = std::get_if<const NarrowType*>(&meaning_of(number_));
  return type != nullptr ? *type : nullptr;
}

DType ElementType::dtype() const {
  if (!is_readable()) throw InputError("tensors of " + name_of(*this) + " are not supported");
  return narrow() != nullptr ? narrow()->held_in : std::get<DType>(meaning_of(number_));
}

std::string name_of(ElementType type) {
  if (type.narrow() != nullptr) return std::string(type.narrow()->name);
  return std::string(type.is_readable() ? name_of(type.dtype())
                                        : std::get<std::string_view>(meaning_of(type.number())));
}

int bits_of(ElementType type) {
  if (type.narrow() != nullptr) return type.narrow()->bits;
  return type.is_readable() ? 8 * size_of(type.dtype()) : 0;
}

int64_t stored_bytes(ElementType type, int64_t elements) { return (elements * bits_of(type) + 7) / 8; }

}  // namespace autotune::graph
