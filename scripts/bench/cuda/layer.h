// A task in the terms that cuDNN and cuBLAS share: relu(product + bias + summand), with its data on the GPU.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/selection.h"
#include "gpu.h"
#include "task/task.h"

namespace autotune::bench {

enum class Precision : uint8_t { kFloat32, kTf32 };

struct Layer {
  // Nothing unless it is a float32 conv or matmul whose epilogue is some of bias, add and relu, in that
  // order.
  static std::optional<Layer> of(const Task& task, Gpu& gpu);

  // The second operand, with each of its [rows, columns] matrices transposed.
  DeviceArray transposed_weights(int64_t rows, int64_t columns) const;
  // `enqueue` starts one call on the GPU's stream, and is false if the library refuses. Then nothing is
  // offered.
  void offer(Selection& selection, const std::string& description, std::function<bool()> enqueue) const;

  const Task* task = nullptr;
  Gpu* gpu = nullptr;
  bool has_bias = false;
  bool has_summand = false;
  bool has_relu = false;
  DeviceArray input;
  DeviceArray weights;
  DeviceArray bias;     // zeros if there is none
  DeviceArray summand;  // likewise
  DeviceArray output;
};

}  // namespace autotune::bench
