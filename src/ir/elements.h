// The elements of a dense tensor, in their own type. Copies share the bytes.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace autotune {

class Elements {
 public:
  Elements() = default;
  Elements(DType dtype, std::shared_ptr<const std::string> bytes) : dtype_(dtype), bytes_(std::move(bytes)) {}
  Elements(DType dtype, std::string bytes)
      : Elements(dtype, std::make_shared<const std::string>(std::move(bytes))) {}

  Elements(const std::vector<float>& values) : Elements(of(DType::kFloat32, values)) {}
  Elements(std::initializer_list<float> values) : Elements(std::vector(values)) {}

  static Elements of(DType dtype, std::span<const float> values) {
    std::string bytes(values.size() * size_of(dtype), '\0');
    encode(dtype, values, reinterpret_cast<std::byte*>(bytes.data()));
    return {dtype, std::move(bytes)};
  }

  DType dtype() const { return dtype_; }
  int64_t size() const { return bytes_ ? std::ssize(*bytes_) / size_of(dtype_) : 0; }
  // Null if it was made empty.
  const std::shared_ptr<const std::string>& bytes() const { return bytes_; }
  const std::byte* data() const {
    return bytes_ ? reinterpret_cast<const std::byte*>(bytes_->data()) : nullptr;
  }
  const std::byte* element(int64_t position) const { return data() + position * size_of(dtype_); }

  // These two round what is wider.
  double number(int64_t position) const { return decode_one(dtype_, element(position)); }
  std::vector<float> floats() const {
    std::vector<float> values(size());
    decode(dtype_, data(), values);
    return values;
  }

 private:
  DType dtype_ = DType::kFloat32;
  std::shared_ptr<const std::string> bytes_;
};

}  // namespace autotune
