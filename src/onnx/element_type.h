// The type of a model's value: one of our DTypes, or one of ONNX's others, whose elements cannot be read.
#pragma once

#include <cstdint>
#include <string>

#include "support/dtype.h"

namespace autotune::graph {

class ElementType {
 public:
  ElementType() = default;  // unknown
  ElementType(DType dtype);
  // As in ONNX's TensorProto.DataType.
  static ElementType numbered(int64_t number);
  static ElementType string() { return numbered(8); }

  int64_t number() const { return number_; }
  bool is_readable() const;
  // Throws InputError unless it is readable.
  DType dtype() const;

  bool operator==(const ElementType&) const = default;

 private:
  int64_t number_ = 0;
};

// "float32", "int4", "string"...
std::string name_of(ElementType type);
// In bytes; 0 unless it is readable.
inline int size_of(ElementType type) { return type.is_readable() ? size_of(type.dtype()) : 0; }
inline bool is_real(ElementType type) { return type.is_readable() && is_float(type.dtype()); }

}  // namespace autotune::graph
