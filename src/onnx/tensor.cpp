#include "onnx/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/dtype.h"
#include "support/error.h"

namespace autotune::graph {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

using enum ElementType;

struct TypeInfo {
  std::string_view name;
  int size = 0;
  bool is_signed = false;
};

// By ONNX's number.
constexpr TypeInfo kTypes[] = {
    {"unknown"},        {"float32", 4},     {"uint8", 1},       {"int8", 1, true},  {"uint16", 2},
    {"int16", 2, true}, {"int32", 4, true}, {"int64", 8, true}, {"string"},         {"bool", 1},
    {"float16", 2},     {"float64", 8},     {"uint32", 4},      {"uint64", 8},      {"complex64"},
    {"complex128"},     {"bfloat16", 2},    {"float8e4m3fn"},   {"float8e4m3fnuz"}, {"float8e5m2"},
    {"float8e5m2fnuz"}, {"uint4"},          {"int4"},           {"float4e2m1"},
};

const TypeInfo& info_of(ElementType type) {
  const auto number = static_cast<size_t>(type);
  return kTypes[number < std::size(kTypes) ? number : 0];
}

DType dtype_of(ElementType type) {
  return type == kFloat16 ? DType::kFloat16 : type == kBfloat16 ? DType::kBFloat16 : DType::kFloat32;
}

// Towards zero; a plain cast is undefined out of range.
int64_t truncated(double value) {
  if (std::isnan(value)) return 0;
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

}  // namespace

std::string name_of(ElementType type) { return std::string(info_of(type).name); }
int size_of(ElementType type) { return info_of(type).size; }
bool is_real(ElementType type) {
  return type == kFloat32 || type == kFloat16 || type == kBfloat16 || type == kFloat64;
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  constexpr size_t kMostAxes = 64;
  if (shape.size() > kMostAxes) throw InputError(fmt::format("a shape has {} dimensions", shape.size()));
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError(fmt::format("the shape {} has a negative dimension", list_text(shape)));
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMostElements) {
      throw InputError(fmt::format("the shape {} overflows: it has too many elements", list_text(shape)));
    }
  }
  return empty ? 0 : count;
}

std::string list_text(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

Tensor::Tensor(ElementType type, Shape shape)
    : type_(type), shape_(std::move(shape)), bytes_(element_count(shape_) * size_of(type), '\0') {
  if (size_of(type) == 0)
    throw InputError(fmt::format("constants of type {} are not supported", name_of(type)));
}

Tensor::Tensor(ElementType type, Shape shape, std::string bytes)
    : type_(type), shape_(std::move(shape)), bytes_(std::move(bytes)) {
  if (size_of(type) == 0 || std::ssize(bytes_) != element_count(shape_) * size_of(type)) {
    throw InputError(
        fmt::format("{} bytes are not a tensor of {} {}", bytes_.size(), name_of(type), list_text(shape_)));
  }
}

Tensor Tensor::of_ints(const Ints& values, Shape shape, ElementType type) {
  Tensor tensor(type, std::move(shape));
  expect(tensor.size() == std::ssize(values), "the values do not fill the shape");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, values[i]);
  return tensor;
}

Tensor Tensor::of_reals(const Reals& values, Shape shape, ElementType type) {
  Tensor tensor(type, std::move(shape));
  expect(tensor.size() == std::ssize(values), "the values do not fill the shape");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, values[i]);
  return tensor;
}

double Tensor::real(int64_t index) const {
  if (type_ == kUint64) return static_cast<double>(static_cast<uint64_t>(integer(index)));
  if (!is_real(type_)) return static_cast<double>(integer(index));
  const char* element = &bytes_.at(index * size_of(type_));
  if (type_ == kFloat64) {
    double wide = 0;
    std::memcpy(&wide, element, sizeof wide);
    return wide;
  }
  float value = 0;
  decode(dtype_of(type_), reinterpret_cast<const std::byte*>(element), {&value, 1});
  return value;
}

int64_t Tensor::integer(int64_t index) const {
  if (is_real(type_)) return truncated(real(index));
  const TypeInfo& info = info_of(type_);
  int64_t value = 0;
  std::memcpy(&value, &bytes_.at(index * info.size), info.size);
  const int spare_bits = 64 - 8 * info.size;
  return info.is_signed ? value << spare_bits >> spare_bits : value;
}

Reals Tensor::reals() const {
  Reals values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = real(i);
  return values;
}

Ints Tensor::integers() const {
  Ints values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = integer(i);
  return values;
}

void Tensor::set_real(int64_t index, double value) {
  if (!is_real(type_)) return set_integer(index, type_ == kBool ? value != 0 : truncated(value));
  char* element = &bytes_.at(index * size_of(type_));
  if (type_ == kFloat64) {
    std::memcpy(element, &value, sizeof value);
    return;
  }
  const auto narrow = static_cast<float>(value);
  encode(dtype_of(type_), {&narrow, 1}, reinterpret_cast<std::byte*>(element));
}

void Tensor::set_integer(int64_t index, int64_t value) {
  if (is_real(type_)) return set_real(index, static_cast<double>(value));
  if (type_ == kBool) value = value != 0;
  std::memcpy(&bytes_.at(index * size_of(type_)), &value, size_of(type_));
}

void Tensor::copy(int64_t index, const Tensor& source, int64_t source_index) {
  if (is_real(source.type()))
    set_real(index, source.real(source_index));
  else
    set_integer(index, source.integer(source_index));
}

}  // namespace autotune::graph
