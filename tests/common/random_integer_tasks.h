// Small random integer tasks, and arguments for them on which every right kernel gives the same bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "common/random_tasks.h"
#include "ir/reference.h"

namespace autotune {
namespace random_tasks {

inline Json integer_epilogue(Random& random) {
  return Json::parse(one_of(
      random,
      {"[]", "[]", R"(["bias"])", R"(["requantize"])", R"(["bias", "requantize"])",
       R"(["bias", "requantize"])", R"(["bias", "requantize", "add_quantized"])", R"(["scale", "bias"])",
       R"(["scale", "bias", "add", "relu"])", R"(["bias", "scale", "relu6", "quantize"])",
       R"(["bias", "requantize", "dequantize", "add"])",
       R"([{"op": "requantize", "dtype": "int8"}, "add_quantized", "dequantize", {"op": "quantize", "dtype": "uint8"}])",
       R"(["scale", {"op": "quantize", "dtype": "int16"}])"}));
}

// As in the mobile networks.
inline Json depthwise(Random& random) {
  const int64_t channels = extent(random, 70);
  const int kernel = one_of(random, {3, 3, 5});
  return Json::object({{"op", "conv"},
                       {"in_channels", channels},
                       {"out_channels", channels},
                       {"groups", channels},
                       {"size", std::vector{random.between(3, 14), random.between(3, 14)}},
                       {"kernel", kernel},
                       {"pad", kernel / 2},
                       {"stride", one_of(random, {1, 1, 2})}});
}

inline Json integer_product(Random& random) {
  Json task = random.chance(0.12) ? depthwise(random) : contraction(random);
  if (task.at("op") == Json("matmul") && random.chance(0.6)) task.set("constant_b", true);
  const bool is_signed = random.chance(0.75);
  task.set("weight_dtype", is_signed ? "int8" : "uint8");
  task.set("zero_point", random.chance(0.7)).set("weight_zero_point", random.chance(0.3));
  // At and just past the bounds within which sums of two, or of four, products fit in 16 bits.
  if (random.chance(0.55)) {
    task.set("weight_range",
             Json::parse(is_signed ? one_of(random, {"[-64, 64]", "[-64, 64]", "[-65, 64]", "[-64, 65]",
                                                     "[-127, 127]", "[-32, 32]", "[-33, 32]", "[-8, 7]"})
                                   : one_of(random, {"[0, 127]", "[64, 192]", "[63, 192]", "[0, 15]"})));
  }
  return task.set("epilogue", integer_epilogue(random));
}

inline Json integer_reducing(Random& random) {
  Json task = one_of(random, {pool, pool, global_pool, reduce})(random);
  if (task.find("count_include_pad") != nullptr) task.set("count_include_pad", false);
  if (task.find("kind") != nullptr) task.set("kind", one_of(random, {"sum", "mean", "max", "min"}));
  if (task.find("kind") != nullptr && task.at("kind") == Json("sum")) return task;
  return task.set("epilogue", Json::parse(one_of(random, {"[]", R"(["dequantize", "quantize"])"})));
}

inline Elements elements_of(const Tensor& tensor, const std::function<double()>& draw) {
  std::string bytes(tensor.bytes().fixed(), '\0');
  for (size_t at = 0; at < bytes.size(); at += size_of(tensor.dtype))
    encode_one(tensor.dtype, draw(), reinterpret_cast<std::byte*>(&bytes[at]));
  return {tensor.dtype, std::move(bytes)};
}

// Spread evenly, at either end of their range, or nearly all at one end, where sums grow fastest.
inline Elements integers_of(const Tensor& tensor, Random& random) {
  const Range range = tensor.dtype == DType::kInt32 ? Range{-30000, 30000} : tensor.range();
  const double chance_of_end = one_of(random, {0.1, 0.1, 1.0, 1.0});
  const double chance_of_most = one_of(random, {0.5, 0.5, 0.02, 0.98});
  return elements_of(tensor, [&] {
    if (!random.chance(chance_of_end)) return static_cast<double>(random.between(range.least, range.most));
    return static_cast<double>(random.chance(chance_of_most) ? range.most : range.least);
  });
}

// A scale whose product goes into a sum has so few digits that it is exact, since a kernel may fuse the two.
// Powers of two make many ties. `terms` is the length of the task's sum.
inline Elements floats_of(const Tensor& tensor, double terms, Random& random) {
  const std::string& name = tensor.name;
  const bool has_ties = random.chance(0.3);
  return elements_of(tensor, [&] {
    if (name.starts_with("add_quantized"))
      return static_cast<double>(name.ends_with("offset") ? random.between(-4000, 4000)
                                                          : random.between(8, 40)) /
             32;
    if (name.find("scale") == std::string::npos) return random.uniform() * 2 - 1;
    const double sum = std::exp2(std::round(12 + std::log2(terms) * (0.5 + random.uniform() / 2)));
    if (name == "scale") return 2 / sum;
    if (name.starts_with("requantize")) return (has_ties ? 1 : 1 + random.uniform()) * 32 / sum;
    return static_cast<double>(has_ties ? 16 << random.below(3) : random.between(16, 127)) / 2048;
  });
}

}  // namespace random_tasks

inline Json random_integer_task(Random& random) {
  Json task =
      random.chance(0.88) ? random_tasks::integer_product(random) : random_tasks::integer_reducing(random);
  return task.set("dtype", random.chance(0.6) ? "uint8" : "int8");
}

// Of such a task, at fixed sizes.
inline TensorValues integer_arguments(const Compute& compute, uint64_t seed) {
  const auto terms = static_cast<double>(std::max<int64_t>(volume(compute.stages.back().reduce).most(), 1));
  TensorValues values;
  for (const Tensor& tensor : compute.tensors) {
    Random random(seed * 64 + values.size());
    values.push_back(!tensor.is_argument()      ? Elements()
                     : is_integer(tensor.dtype) ? random_tasks::integers_of(tensor, random)
                                                : random_tasks::floats_of(tensor, terms, random));
  }
  return values;
}

}  // namespace autotune
