// Whether a dot instruction can form a contraction's sum, and what each operand must become for it.
#pragma once

#include <array>
#include <optional>

#include "ir/contraction.h"
#include "ir/dot.h"

namespace autotune {

// How an operand's elements come to be of the instruction's type.
struct WordCoding {
  IntegerFactor factor;  // a float has no zero point
  DType dtype = DType::kInt8;
  bool loses_zero = false;
  int64_t shift = 0;  // added to each byte, so that a signed one becomes unsigned or the reverse
  Range range;        // of what is stored

  bool keeps_zero() const { return !loses_zero && (shift != 0 || !is_number(factor.zero, 0)); }
  Expr zero() const { return factor.zero + integer_constant(shift, DType::kInt32); }
  // Padding then holds the zero point, where otherwise it is skipped.
  bool is_padded() const { return keeps_zero() && !is_true(factor.load->guard()); }

  Expr encoded(const Expr& element) const {
    if (is_float(dtype)) return element;
    return cast(element, dtype) + (loses_zero ? -cast(factor.zero, dtype) : integer_constant(shift, dtype));
  }
};

// What an integer, or a factor's value, lies in, whatever the data.
Range range_of_value(const Compute& compute, const Expr& value);
Range range_of(const Compute& compute, const IntegerFactor& factor);

// For the instruction's left operand and its right.
std::optional<std::array<WordCoding, 2>> codings_for(const Compute& compute, const Stage& stage,
                                                     const DotInstruction& instruction);

// Whether two neighbouring products could pass the 16 bits in which the instruction adds them.
bool may_saturate(const DotInstruction& instruction, const std::array<WordCoding, 2>& codings);

}  // namespace autotune
