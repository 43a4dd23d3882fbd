// A convolution as cuDNN wants it described.
#pragma once

#include <cudnn.h>
#include <fmt/core.h>

#include <array>

#include "layer.h"
#include "support/error.h"

namespace autotune::bench {

using Nchw = std::array<int64_t, 4>;  // in the order NCHW, whatever the layout
using Pair = std::array<int64_t, 2>;

struct Convolution {
  std::shared_ptr<cudnnContext> handle;
  Layer layer;  // its weights are in the layout of its images
  bool channels_last = false;
  Nchw input, weights, output;
  Pair stride, dilation, pad_begin, pad_end;

  cudnnDataType_t type() const {
    return layer.precision == Precision::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  }
  Nchw bias() const { return {1, output[1], 1, 1}; }
};

// The graph interface: the engines that cuDNN's heuristics rank first, for the convolution and its epilogue.
void offer_graph_engines(const Convolution& conv, Selection& selection);

inline void require(cudnnStatus_t status, std::string_view what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  throw EnvironmentError(fmt::format("{}: {} {}", what, cudnnGetErrorString(status), detail.data()));
}

}  // namespace autotune::bench
