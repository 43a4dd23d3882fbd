// A constant whose elements are at hand.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/elements.h"
#include "onnx/element_type.h"
#include "onnx/shapes.h"

namespace autotune::graph {

using Reals = std::vector<double>;

class Literal {
 public:
  // Throws InputError if the elements are too few or too many. The shape is fixed.
  Literal(Shape shape, Elements elements);
  // Row-major, little-endian.
  Literal(ElementType type, Shape shape, std::string bytes)
      : Literal(std::move(shape), Elements(type.dtype(), std::move(bytes))) {}
  static Literal of_ints(const Ints& values, Shape shape, ElementType type = DType::kInt64);
  static Literal of_reals(const Reals& values, Shape shape, ElementType type = DType::kFloat32);

  DType type() const { return elements_.dtype(); }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return elements_.size(); }
  const Elements& elements() const { return elements_; }
  const std::string& bytes() const { return *elements_.bytes(); }

  double real(int64_t index) const;
  // A float is rounded towards zero.
  int64_t integer(int64_t index) const;
  Reals reals() const;
  Ints integers() const;

  // Rounds to a float. Throws InputError for an element that an integer or a bool cannot hold exactly.
  Literal converted(DType dtype) const;

 private:
  Shape shape_;
  Elements elements_;
};

}  // namespace autotune::graph
