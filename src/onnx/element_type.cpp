#include "onnx/element_type.h"

#include <algorithm>
#include <variant>

#include "support/error.h"

namespace autotune::graph {
namespace {

using Meaning = std::variant<DType, std::string_view>;

// clang-format off
constexpr Meaning kByNumber[] = {
    "unknown", DType::kFloat32, DType::kUInt8, DType::kInt8, DType::kUInt16,
    DType::kInt16, DType::kInt32, DType::kInt64, "string", DType::kBool,
    DType::kFloat16, DType::kFloat64, DType::kUInt32, DType::kUInt64, "complex64",
    "complex128", DType::kBFloat16, "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0",
    "uint2", "int2", "float6e2m3", "float6e3m2"};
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

bool ElementType::is_readable() const { return std::holds_alternative<DType>(meaning_of(number_)); }

DType ElementType::dtype() const {
  if (!is_readable()) throw InputError("tensors of " + name_of(*this) + " are not supported");
  return std::get<DType>(meaning_of(number_));
}

std::string name_of(ElementType type) {
  return std::string(type.is_readable() ? name_of(type.dtype())
                                        : std::get<std::string_view>(meaning_of(type.number())));
}

}  // namespace autotune::graph
