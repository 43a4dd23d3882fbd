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
  switch (random.below(5)) {
    case 0: return Json::object({{"op", "leaky_relu"}, {"alpha", amount}});
    case 1: return Json::object({{"op", "elu"}, {"alpha", amount}});
    case 2: return Json::object({{"op", "hardsigmoid"}, {"alpha", amount}, {"beta", 0.25}});
    case 3: return Json::object({{"op", "affine"}, {"alpha", 1 - amount}, {"beta", -amount}});
    default: return Json::object({{"op", "clip"}, {"min", -amount}, {"max", 0.75}});
  }
}

inline Json epilogue(Random& random) {
  Json steps = Json::array();
  for (int64_t left = random.between(0, 3); left > 0; --left) {
    const double draw = random.uniform();
    if (draw < 0.45) {
      steps.push_back(one_of(random, {"bias", "bias", "add", "relu", "scale", "mul", "prelu"}));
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

inline std::string layout(Random& random, size_t rank) {
  const std::string letters = std::string("DHW").substr(3 - rank);
  return random.chance(0.5) ? "N" + letters + "C" : "NC" + letters;
}

inline int64_t batch(Random& random) { return random.chance(0.3) ? random.between(2, 3) : 1; }

inline Json convolution(Random& random, bool transposed) {
  const size_t rank = one_of(random, {1, 2, 2, 2, 3});
  Json conv = Json::object({{"op", transposed ? "conv_transpose" : "conv"}, {"batch", batch(random)}});
  conv.set("layout", layout(random, rank));
  conv.set("constant_weights", random.chance(0.85));
  set_channels(random, conv, 0.35);
  set_window(random, conv, rank, transposed);
  return conv;
}

inline Json convolution_3x3(Random& random) {
  Json conv =
      Json::object({{"op", "conv"}, {"kernel", 3}, {"layout", one_of(random, {"NHWC", "NHWC", "NCHW"})}});
  conv.set("batch", batch(random));
  conv.set("constant_weights", random.chance(0.85));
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
  matmul.set("constant_a", random.chance(0.15));
  if (random.chance(0.7)) return matmul.set("batch", batch(random));
  for (const char* key : {"batch_a", "batch_b"}) {
    std::vector<int64_t> shape = {one_of(random, {1, 2}), one_of(random, {1, 3})};
    shape.erase(shape.begin(), shape.begin() + one_of(random, {0, 0, 0, 1, 2}));
    matmul.set(key, shape);
  }
  return matmul;
}

// The fields that every operator on one image has.
inline Json image(Random& random, const char* op) {
  const size_t rank = one_of(random, {1, 2, 2, 2, 3});
  std::vector<int64_t> size(rank);
  for (int64_t& side : size) side = rank == 1 ? extent(random, 40) : random.between(1, rank == 2 ? 12 : 5);
  return Json::object({{"op", op},
                       {"batch", batch(random)},
                       {"channels", extent(random, 40)},
                       {"size", size},
                       {"layout", layout(random, rank)}});
}

inline Json pool(Random& random) {
  Json pool = image(random, one_of(random, {"max_pool", "avg_pool"}));
  const size_t rank = pool.at("size").as_array().size();
  std::vector<int64_t> size, kernel, stride, dilation, pad(2 * rank);
  for (size_t i = 0; i < rank; ++i) {
    kernel.push_back(random.between(1, rank == 3 ? 3 : 4));
    stride.push_back(one_of(random, {1, 2, 2, 3}));
    dilation.push_back(one_of(random, {1, 1, 1, 2}));
    // No window can lie wholly on padding if the pads are shorter than it and the input is not.
    const int64_t span = (kernel[i] - 1) * dilation[i] + 1;
    for (const size_t side : {i, rank + i}) pad[side] = random.chance(0.4) ? 0 : random.between(0, span - 1);
    size.push_back(span - 1 + pool.at("size").as_array()[i].as_int());
  }
  pool.set("size", size)
      .set("kernel", kernel)
      .set("stride", stride)
      .set("dilation", dilation)
      .set("pad", pad);
  if (pool.at("op") == Json("avg_pool")) pool.set("count_include_pad", random.chance(0.5));
  return pool.set("ceil_mode", random.chance(0.4));
}

inline Json global_pool(Random& random) {
  return image(random, one_of(random, {"global_max_pool", "global_avg_pool"}));
}

// One or two of its dimensions are long.
inline std::vector<int64_t> shape(Random& random) {
  std::vector<int64_t> shape(random.between(1, 4));
  for (int64_t& side : shape) side = random.between(1, 4);
  for (const size_t d : {random.below(shape.size()), random.chance(0.7) ? shape.size() - 1 : 0}) {
    shape[d] = extent(random, 80);
  }
  return shape;
}

inline Json reduce(Random& random) {
  const std::vector<int64_t> sides = shape(random);
  const std::string kind = one_of(
      random, {"sum", "mean", "max", "min", "prod", "sum_square", "l1", "l2", "log_sum", "log_sum_exp"});
  const int64_t certain = random.between(0, std::ssize(sides) - 1);
  std::vector<int64_t> axes;
  for (int64_t d = 0; d < std::ssize(sides); ++d) {
    if (d == certain || random.chance(0.4)) axes.push_back(d);
  }
  return Json::object({{"op", "reduce"}, {"kind", kind}, {"shape", sides}, {"axes", axes}});
}

inline Json along_axis(Random& random, const char* op) {
  const std::vector<int64_t> sides = shape(random);
  const int64_t axis = random.chance(0.5) ? -1 : random.between(0, std::ssize(sides) - 1);
  return Json::object({{"op", op}, {"shape", sides}, {"axis", axis}});
}

inline Json softmax(Random& random) { return along_axis(random, one_of(random, {"softmax", "log_softmax"})); }

inline Json layer_norm(Random& random) {
  const bool centered = random.chance(0.7);
  Json norm = along_axis(random, centered ? "layer_norm" : "rms_norm");
  if (centered) norm.set("bias", random.chance(0.7));
  if (random.chance(0.3)) norm.set("epsilon", 0.01);
  return norm.set("scale", random.chance(0.7));
}

inline Json group_norm(Random& random) {
  if (random.chance(0.4)) return image(random, "instance_norm");
  Json norm = image(random, "group_norm");
  const int64_t groups = random.between(1, 5);
  return norm.set("groups", groups).set("channels", groups * one_of(random, {2, 3, 8, 16, 17}));
}

inline Json lrn(Random& random) {
  Json lrn = image(random, "lrn");
  lrn.set("window", random.between(1, 5));
  lrn.set("beta", one_of(random, {0.5, 0.75, 0.6, 1.0}));
  return lrn.set("alpha", 0.5).set("bias", one_of(random, {1, 2}));
}

// Any operator but a convolution or a matmul.
inline Json reducing(Random& random) {
  return one_of(random, {pool, pool, pool, global_pool, reduce, reduce, softmax, softmax, layer_norm,
                         layer_norm, group_norm, lrn})(random);
}

inline Json contraction(Random& random) {
  const double draw = random.uniform();
  return draw < 0.25  ? matmul(random)
         : draw < 0.5 ? convolution_3x3(random)
                      : convolution(random, /*transposed=*/draw >= 0.8);
}

inline std::string subscript(Random& random, std::string indices) {
  std::string text;
  while (!indices.empty()) {
    const size_t picked = random.below(indices.size());
    text.append(text.empty() ? "" : ",").push_back(indices[picked]);
    indices.erase(picked, 1);
  }
  return text;
}

// A contraction with its indices in any order, each in any two of the tensors or in all three.
inline std::string einsum(Random& random) {
  std::string tensors[] = {"ij", "ik", "jk"};
  const uint64_t lacking = random.below(4);
  for (size_t t = 0; t < 3; ++t) tensors[t] = subscript(random, tensors[t] + (t == lacking ? "" : "r"));
  return "O[" + tensors[0] + "] += X[" + tensors[1] + "] * Y[" + tensors[2] + "]";
}

// In index notation, with one output. Of its indices, i, j and k may be long and r is short.
inline Json notation(Random& random) {
  const std::string text =
      random.chance(0.3)
          ? einsum(random)
          : one_of(random, {"C[i,j] += 0.5 * X[i,k] * Y[j,k]; C[i,j] = relu(C[i,j] + b[j])",
                            "O[i,j] += X[2*i + r - 1, k] * Y[r,k,j]", "O[i,j] += X[i + r, j] * Y[3 - r, j]",
                            "O[i,j] max= X[i + r - 1, j]", "O[j,i] min= abs(X[i,k] - Y[k,j])",
                            "O[i] *= 1 + X[i,r] / 4", "O[j,i] = a * X[i,j] + tanh(Y[j])",
                            "s += X[i,j] * Y[i,j]", "s += X[i,j]**2; O[i,j] = X[i,j] * rsqrt(s + 1) - Y[i]",
                            "O[i,j] = where(j <= i, X[i,j], -1) + where(Y[j] > 0, i / 32, 0)",
                            "T[i,j] = X[i,j] + X[i + 1,j]; O[i,j] += T[i,j + r - 1] - Y[i,j]",
                            "T[i,j] += X[i,k] * Y[k,j]; O[i,r] += tanh(T[i,j]) * Z[j,r]",
                            ("S[i,j] += X[i,r] * Y[j,r]; m[i] max= S[i,j]; E[i,j] = exp(S[i,j] - m[i]); "
                             "z[i] += E[i,j]; O[i,k] += E[i,j] * V[j,k] / z[i]")});
  Json extents = Json::object();
  for (const std::string index : {"i", "j", "k", "r"}) {
    if (text.find("[" + index) == std::string::npos && text.find(index + "]") == std::string::npos &&
        text.find(index + ",") == std::string::npos && text.find("+ " + index) == std::string::npos) {
      continue;
    }
    extents.set(index, index == "r" ? random.between(2, 4) : extent(random, 12));
  }
  Json task = Json::object({{"op", "compute"}, {"expression", text}, {"extents", extents}});
  if (text.find("Y[") != std::string::npos && random.chance(0.5)) task.set("constants", Json::array({"Y"}));
  return task;
}

// Adds the fields that every task has.
inline Json completed(Random& random, Json task) {
  if (random.chance(0.2)) task.set("dtype", one_of(random, {"float16", "bfloat16"}));
  return task.set("epilogue", epilogue(random));
}

}  // namespace random_tasks

inline Json random_task(Random& random) {
  const double draw = random.uniform();
  return random_tasks::completed(random, draw < 0.5    ? random_tasks::contraction(random)
                                         : draw < 0.85 ? random_tasks::reducing(random)
                                                       : random_tasks::notation(random));
}

}  // namespace autotune
