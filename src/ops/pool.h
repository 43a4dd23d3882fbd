// The maximum or the average of each window of an image, with ONNX's meaning.
#pragma once

#include "ops/epilogue.h"
#include "ops/window.h"

namespace autotune {

enum class PoolKind : uint8_t { kMax, kAverage };

struct PoolSpec {
  PoolKind kind = PoolKind::kMax;
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;
  bool count_include_pad = false;  // an average divides by the taps on padding too
  Layout layout = Layout::kChannelsLast;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;

  std::vector<int64_t> input_shape() const;
  std::vector<int64_t> output_shape() const;
};

// The tensors are X, the epilogue's operands and Y. The spatial axes are n, od/oh/ow and c, in the output's
// memory order; the reduce axes are kd/kh/kw.
Compute compute_of(const PoolSpec& pool);

}  // namespace autotune
