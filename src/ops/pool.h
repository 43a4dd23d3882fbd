// The maximum or the average of each window of an image, with ONNX's meaning.
#pragma once

#include "ops/epilogue.h"
#include "ops/window.h"

namespace autotune {

enum class PoolKind : uint8_t { kMax, kAverage };

struct PoolSpec {
  PoolKind kind = PoolKind::kMax;
  Dim batch = 1;
  Dim channels = 1;
  Window window;
  bool count_include_pad = false;  // an average divides by the taps on padding too
  Layout layout = Layout::kChannelsLast;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;

  // An average of bytes is a float32, from an exact sum.
  DType result_type() const { return kind == PoolKind::kAverage && is_byte(dtype) ? DType::kFloat32 : dtype; }
  Dims input_shape() const;
  Dims output_shape() const;
};

// The tensors are X, the epilogue's operands and Y. The spatial axes are n, od/oh/ow and c, in the output's
// memory order; the reduce axes are kd/kh/kw.
Compute compute_of(const PoolSpec& pool);

}  // namespace autotune
