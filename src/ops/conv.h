// Convolution and transposed convolution, with ONNX's meaning and ONNX's layout of weights.
#pragma once

#include "ops/epilogue.h"
#include "ops/window.h"

namespace autotune {

struct ConvSpec {
  bool transposed = false;
  Dim batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  Window window;
  Layout layout = Layout::kChannelsLast;
  bool constant_weights = true;
  // If not, a tap that has no input is just as ONNX has it: zero times the weight on padding, and absent in a
  // transposed convolution. That is slower, as the sum is then no plain contraction.
  bool finite_weights = true;
  DType dtype = DType::kFloat32;  // of X
  std::optional<IntegerOperands> integers;
  Epilogue epilogue;

  Dims output_size() const;
  Dims input_shape() const;
  Dims weight_shape() const;
  Dims output_shape() const;
  // Those whose product counts its multiplications. Taps on padding count; the zeros that a transposed
  // convolution could be said to insert do not.
  Dims products() const;
};

// The tensors are X, W, their zero points, the epilogue's operands and Y. The spatial axes are n, od/oh/ow, g
// and oc (within its group), in the output's memory order; the reduce axes are kd/kh/kw and ic.
Compute compute_of(const ConvSpec& conv);

}  // namespace autotune
