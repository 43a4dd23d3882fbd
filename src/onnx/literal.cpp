#include "onnx/literal.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace autotune::graph {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

Literal encoded(DType dtype, Shape shape, int64_t count, const auto& encode_at) {
  std::string bytes(count * size_of(dtype), '\0');
  for (int64_t i = 0; i < count; ++i) encode_at(i, reinterpret_cast<std::byte*>(&bytes[i * size_of(dtype)]));
  return {dtype, std::move(shape), std::move(bytes)};
}

}  // namespace

Literal::Literal(Shape shape, Elements elements) : shape_(std::move(shape)), elements_(std::move(elements)) {
  if (std::ssize(bytes()) != element_count(shape_) * size_of(type())) {
    throw InputError(fmt::format("{} bytes are not a tensor of {} {}", bytes().size(), name_of(type()),
                                 list_text(shape_)));
  }
}

Literal Literal::of_ints(const Ints& values, Shape shape, ElementType type) {
  if (is_real(type)) return of_reals({values.begin(), values.end()}, std::move(shape), type);
  const DType dtype = type.dtype();
  return encoded(dtype, std::move(shape), std::ssize(values),
                 [&](int64_t i, std::byte* element) { encode_integer(dtype, values[i], element); });
}

Literal Literal::of_reals(const Reals& values, Shape shape, ElementType type) {
  const DType dtype = type.dtype();
  return encoded(dtype, std::move(shape), std::ssize(values),
                 [&](int64_t i, std::byte* element) { encode_one(dtype, values[i], element); });
}

double Literal::real(int64_t index) const {
  expect(index >= 0 && index < size(), "a constant has no such element");
  return elements_.number(index);
}

int64_t Literal::integer(int64_t index) const {
  const double value = real(index);
  if (!is_float(type())) return decode_integer(type(), elements_.element(index));
  if (std::isnan(value)) return 0;
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

Reals Literal::reals() const {
  Reals values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = real(i);
  return values;
}

Ints Literal::integers() const {
  Ints values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = integer(i);
  return values;
}

Literal Literal::converted(DType dtype) const {
  if (dtype == type()) return *this;
  const bool are_integers = !is_float(type()) && !is_float(dtype);
  return encoded(dtype, shape_, size(), [&](int64_t i, std::byte* element) {
    are_integers ? encode_integer(dtype, integer(i), element) : encode_one(dtype, real(i), element);
    if (is_float(dtype)) return;
    // The largest int64 is 2^63 as a double, so the bits are compared too.
    const double value = real(i);
    const bool is_kept = decode_one(dtype, element) == value &&
                         (are_integers ? decode_integer(dtype, element) == integer(i)
                                       : value < (is_unsigned(dtype) ? 0x1p64 : 0x1p63));
    require(is_kept, "element {} is {}, which is no {}", i, value, name_of(dtype));
  });
}

}  // namespace autotune::graph
