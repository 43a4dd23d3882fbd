// The one form that every product of quantised tensors has in a Graph.
//
// A ConvInteger or a MatMulInteger makes int32 sums, an Add may give them an int32 bias, and one of the first
// two operators below turns them into the result. Their float32 scale broadcasts; a zero point is one
// element.
#pragma once

#include <cstdint>
#include <string_view>

#include "onnx/expansion.h"

namespace autotune::graph {

// (x, scale, [zero]): (float(x) - zero) * scale. It has a zero point where x is a mean of bytes.
inline constexpr std::string_view kRescale = "autotune.Rescale";
// (sums, scale, zero): saturate(round(float(sums) * scale) + zero), in the zero point's type. With `shrinks`,
// every scale lies strictly between -1 and 1.
inline constexpr std::string_view kRequantize = "autotune.Requantize";
// (mean, scale, zero, new scale, new zero): a Rescale of the mean of `count` bytes and then QuantizeLinear,
// rounded as in ONNX Runtime's QLinearGlobalAveragePool.
inline constexpr std::string_view kRequantizeMean = "autotune.RequantizeMean";
// With `was_signed`, its bytes and zero points are int8s that have had their sign flipped.
inline constexpr std::string_view kQLinearAdd = "com.microsoft.QLinearAdd";
// (x): bytes as float32s, for an average, whose task reads the bytes themselves.
inline constexpr std::string_view kWiden = "autotune.Widen";
// (x): an int8 plus 128 as a uint8, or the reverse.
inline constexpr std::string_view kFlipSign = "autotune.FlipSign";

inline bool holds_bytes(ElementType type) { return type == DType::kUInt8 || type == DType::kInt8; }
inline ElementType other_sign(ElementType byte) {
  return byte == DType::kInt8 ? DType::kUInt8 : DType::kInt8;
}

inline bool is_integer_product(const Operation& node) {
  return node.is("ConvInteger") || node.is("MatMulInteger");
}

// What is left of int32 after the largest sum of so many products of a byte and a weight. Integers wrap round
// where floats do not, so a float product needs some. Weights are symmetric if they are int8s with no zero
// point.
inline double room_in_sums(int64_t terms, bool has_symmetric_weights) {
  return INT32_MAX - static_cast<double>(terms) * 255 * (has_symmetric_weights ? 128 : 255);
}

// It stands for (integers - zero) * scale.
struct QuantizedValue {
  ValueId integers = kAbsent;
  ValueId scale = kAbsent;
  ValueId zero = kAbsent;  // if absent, it is 0
};

// Their matrix product, in float32. Scales and zero points may go by a's rows, and by b's columns.
ValueId real_product(Expansion& op, const QuantizedValue& a, const QuantizedValue& b);

}  // namespace autotune::graph
