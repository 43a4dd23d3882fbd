// The two tensors that a convolution or a matrix product multiplies, as floats or as quantised integers.
#pragma once

#include <optional>
#include <vector>

#include "ir/compute.h"

namespace autotune {

inline bool is_byte(DType dtype) { return dtype == DType::kUInt8 || dtype == DType::kInt8; }

// Makes a product one of 8-bit integers, each less its zero point. Padding is no term, as if it held the zero
// point. The sum is an int32, which wraps round.
struct IntegerOperands {
  DType weight_dtype = DType::kInt8;
  bool zero_point = false;            // the input has one, in a tensor of one element
  bool weight_zero_point = false;     // the weights have one for each output channel or column
  std::optional<Range> weight_range;  // of the stored weights, if it is narrower than their type's
};

// Which value of a per-channel tensor a point of the output takes, and how many there are.
struct Channel {
  Expr index;
  Dim count = 1;
};

class ProductOperands {
 public:
  // Adds the input, the weights and their zero points to `compute`, which must outlive this.
  ProductOperands(Compute& compute, Tensor input, Tensor weights,
                  const std::optional<IntegerOperands>& integers, const Channel& channel);

  // The factors of the product. The input is padding where `when` is false too.
  Expr input(const std::vector<Expr>& indices, const Expr& when = Expr::boolean(true)) const;
  Expr weight(const std::vector<Expr>& indices) const;
  // Of the output, if it has no epilogue.
  DType result_type() const;

 private:
  const Compute& compute_;
  bool is_integer_;
  TensorId input_ = 0;
  TensorId weights_ = 0;
  Expr input_zero_ = structural_zero(DType::kInt32);
  Expr weight_zero_ = structural_zero(DType::kInt32);
};

}  // namespace autotune
