// The type of a model's value: one of our DTypes, a narrow type, or one of ONNX's others, whose elements
// cannot be read.
//
// A narrow type has at most eight bits and no arithmetic. Fields and literals hold its values in a DType, and
// files and ports hold its codes, packed into bytes (narrow_types.h).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/dtype.h"

namespace autotune::graph {

struct NarrowType {
  // What a float has besides finite numbers.
  enum class Specials : uint8_t {
    kNone,
    kIeee,             // the largest exponent is infinity or NaN
    kNanIsLargest,     // there is no infinity
    kNanIsMinusZero,   // likewise
    kPowersOfTwoOnly,  // there is no sign, zero or infinity, and the largest code is NaN
  };

  std::string_view name;
  int bits = 8;
  DType held_in = DType::kFloat32;
  double largest = 0;
  // Of a float.
  int mantissa_bits = 0;
  int exponent_bias = 0;
  Specials specials = Specials::kNone;
};

class ElementType {
 public:
  ElementType() = default;  // unknown
  ElementType(DType dtype);
  // As in ONNX's TensorProto.DataType.
  static ElementType numbered(int64_t number);
  static ElementType string() { return numbered(8); }
  static ElementType uint4() { return numbered(21); }
  static ElementType int4() { return numbered(22); }
  static ElementType uint2() { return numbered(25); }
  static ElementType int2() { return numbered(26); }

  int64_t number() const { return number_; }
  bool is_readable() const;
  // Null unless it is one.
  const NarrowType* narrow() const;
  // Which holds its values: int8 for int4, and float32 for a float8. Throws InputError unless it is readable.
  DType dtype() const;

  bool operator==(const ElementType&) const = default;

 private:
  int64_t number_ = 0;
};

// "float32", "int4", "string"...
std::string name_of(ElementType type);
// Of an element in a file; 0 unless it is readable.
int bits_of(ElementType type);
// That a file takes for so many elements.
int64_t stored_bytes(ElementType type, int64_t elements);
// A float that has arithmetic.
inline bool is_real(ElementType type) {
  return type.is_readable() && type.narrow() == nullptr && is_float(type.dtype());
}

}  // namespace autotune::graph
