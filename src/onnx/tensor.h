// The elements of a model's constants, in any of ONNX's types.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace autotune::graph {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Shape = Ints;

// Numbered as in ONNX. Types that are not listed (8-bit floats, say) keep their numbers, and their
// elements cannot be read.
enum class ElementType : int32_t {
  kUnknown = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

// "float32", "bfloat16", "int64"...
std::string name_of(ElementType type);
// In bytes; 0 for a type whose elements cannot be read.
int size_of(ElementType type);
bool is_real(ElementType type);

// Throws InputError if an extent is negative or the count is beyond 2^56.
int64_t element_count(const Shape& shape);
// "[1, 3, 224, 224]"
std::string list_text(const Ints& values);

class Tensor {
 public:
  // Zeros.
  Tensor(ElementType type, Shape shape);
  // Row-major, little-endian. Throws InputError if the bytes are too few or too many.
  Tensor(ElementType type, Shape shape, std::string bytes);
  static Tensor of_ints(const Ints& values, Shape shape, ElementType type = ElementType::kInt64);
  static Tensor of_reals(const Reals& values, Shape shape, ElementType type = ElementType::kFloat32);

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / size_of(type_); }
  const std::string& bytes() const { return bytes_; }

  // These convert, as Cast does.
  double real(int64_t index) const;
  int64_t integer(int64_t index) const;
  Reals reals() const;
  Ints integers() const;
  void set_real(int64_t index, double value);
  void set_integer(int64_t index, int64_t value);
  void copy(int64_t index, const Tensor& source, int64_t source_index);

 private:
  ElementType type_;
  Shape shape_;
  std::string bytes_;
};

}  // namespace autotune::graph
