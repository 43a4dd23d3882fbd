// Small random tasks, spelled as in workload files. They cover every field, and favour the shapes where
// kernels have edges: extents just below, at and above a vector's width, and 3x3 windows of stride 1.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "support/json.h"
#include "support/seeded.h"

namespace autotune {
namespace random_tasks {

template <typename T>
T one_of(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

inline int64_t extent(Random& random, int64_t most) {
  if (random.chance(0.1)) return 1;
  if (random.chance(0.4)) return random.between(2, most);
  return one_of<int64_t>(random, {16, 32}) + one_of<int64_t>(random, {-1, 0, 0, 1});
}

inline Json step_with_parameters(Random& random) {
  const double amount = static_cast<double>(random.between(1, 8)) / 16;
  switch (random.below(4)) {
    case 0: return Json::object({{"op", "leaky_relu"}, {"alpha", amount}});
    case 1: return Json::object({{"op", "elu"}, {"alpha", amount}});
    case 2: return Json::object({{"op", "hardsigmoid"}, {"alpha", amount}, {"beta", 0.25}});
    default: return Json::object({{"op", "clip"}, {"min", -amount}, {"max", 0.75}});
  }
}

inline Json epilogue(Random& random) {
  Json steps = Json::array();
  for (int64_t left = random.between(0, 3); left > 0; --left) {
    const double draw = random.uniform();
    if (draw < 0.45) {
      steps.push_back(one_of(random, {"bias", "bias", "add", "relu", "scale", "mul"}));
    } else if (draw < 0.8) {
      steps.push_back(one_of(random, {"relu6", "gelu", "gelu_tanh", "tanh", "sigmoid", "silu", "hardsigmoid",
                                      "hardswish", "softplus", "mish", "leaky_relu", "elu", "abs", "neg"}));
    } else if (draw < 0.93) {
      steps.push_back(step_with_parameters(random));
    } else {
      // Bounded first, or it would magnify rounding errors without limit.
      steps.push_back("sigmoid");
      steps.push_back("exp");
    }
  }
  return steps;
}

inline void set_channels(Random& random, Json& conv, double chance_of_groups) {
  if (!random.chance(chance_of_groups)) {
    conv.set("in_channels", extent(random, 20));
    conv.set("out_channels", extent(random, 50));
    return;
  }
  const bool depthwise = random.chance(0.5);
  const int64_t groups = depthwise ? extent(random, 20) : random.between(2, 3);
  conv.set("groups", groups);
  conv.set("in_channels", groups * (depthwise ? 1 : random.between(1, 9)));
  conv.set("out_channels",
           groups * (depthwise ? one_of(random, {1, 1, 2, 3}) : one_of(random, {1, 3, 5, 16, 17})));
}

inline void set_window(Random& random, Json& conv, size_t rank, bool transposed) {
  const bool pointwise = random.chance(0.15);
  std::vector<int64_t> size, kernel, stride, dilation, output_pad, pad(2 * rank);
  for (size_t i = 0; i < rank; ++i) {
    kernel.push_back(pointwise ? 1 : random.between(1, rank == 3 ? 3 : 5));
    stride.push_back(one_of(random, {1, 1, 2, 2, 3}));
    dilation.push_back(one_of(random, {1, 1, 1, 2, 3}));
    output_pad.push_back(random.between(0, std::max(stride[i], dilation[i]) - 1));
    for (const size_t side : {i, rank + i}) pad[side] = pointwise ? 0 : one_of(random, {0, 0, 1, 1, 2, 4});
    // The least size that leaves an output.
    const int64_t excess = (kernel[i] - 1) * dilation[i] + 1 - pad[i] - pad[rank + i];
    const int64_t least = std::max<int64_t>(1, transposed ? 2 - excess / stride[i] : excess);
    const int64_t room = rank == 1 ? 40 : rank == 2 ? 12 : 4;
    size.push_back(least + random.between(0, transposed ? room / 2 : room));
  }
  conv.set("size", size)
      .set("kernel", kernel)
      .set("stride", stride)
      .set("dilation", dilation)
      .set("pad", pad);
  if (transposed) conv.set("output_pad", output_pad);
}

inline Json convolution(Random& random, bool transposed) {
  const size_t rank = one_of(random, {1, 2, 2, 2, 3});
  const std::string letters = std::string("DHW").substr(3 - rank);
  Json conv = Json::object({{"op", transposed ? "conv_transpose" : "conv"}});
  conv.set("layout", random.chance(0.5) ? "N" + letters + "C" : "NC" + letters);
  set_channels(random, conv, 0.35);
  set_window(random, conv, rank, transposed);
  return conv;
}

inline Json convolution_3x3(Random& random) {
  Json conv =
      Json::object({{"op", "conv"}, {"kernel", 3}, {"layout", one_of(random, {"NHWC", "NHWC", "NCHW"})}});
  set_channels(random, conv, 0.15);
  conv.set("size", std::vector{random.between(3, 18), random.between(3, 18)});
  std::vector<int64_t> pad(4, 1);
  if (random.chance(0.4)) std::ranges::generate(pad, [&] { return random.between(0, 2); });
  return conv.set("pad", pad);
}

inline Json matmul(Random& random) {
  Json matmul = Json::object({{"op", "matmul"}});
  for (const char* key : {"m", "n", "k"}) matmul.set(key, extent(random, 100));
  for (const char* key : {"transpose_a", "transpose_b", "constant_b"}) matmul.set(key, random.chance(0.4));
  return matmul;
}

}  // namespace random_tasks

inline Json random_task(Random& random) {
  const double draw = random.uniform();
  Json task = draw < 0.25  ? random_tasks::matmul(random)
              : draw < 0.5 ? random_tasks::convolution_3x3(random)
                           : random_tasks::convolution(random, /*transposed=*/draw >= 0.8);
  if (random.chance(0.3)) task.set("batch", random.between(2, 3));
  return task.set("epilogue", random_tasks::epilogue(random));
}

}  // namespace autotune
