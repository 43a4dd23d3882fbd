// Products with weights in blocks, against naive loops. The data are whole numbers that reach the ends of
// their types, and the sums are short enough for float32. So every right kernel gives the same bits.
#pragma once

#include <algorithm>
#include <vector>

#include "common/integer_properties.h"

namespace autotune::block_properties {

inline Json random_spelling(Random& random, bool is_ranged) {
  using random_tasks::one_of;
  const int bits = one_of(random, {4, 4, 4, 8, 2});
  const int block_size = one_of(random, {32, 32, 32, 16, 64, 128, 8, 24, 12});
  const int64_t most_blocks = (bits == 8 ? 128 : 1200) / block_size;
  const int64_t blocks =
      random.chance(0.2) ? most_blocks : random.between(1, std::min<int64_t>(most_blocks, 4));
  const int64_t rows = one_of(random, {1, 2, 7, 19});
  return Json::object({{"op", "matmul"},
                       {"m", is_ranged ? Json::object({{"from", 0}, {"to", rows + 1}}) : Json(rows)},
                       {"n", one_of(random, {1, 7, 16, 40, 75})},
                       {"k", blocks * block_size},
                       {"block_size", block_size},
                       {"weight_bits", bits},
                       {"dtype", random.chance(0.7) ? "int8" : "float32"},
                       {"scale_dtype", one_of(random, {"float32", "float16", "bfloat16"})},
                       {"block_zero_point", one_of(random, {"none", "none", "uint8", "float32"})},
                       {"epilogue", Json::parse(one_of(random, {"[]", R"(["relu"])"}))}});
}

inline Elements argument_for(const Tensor& tensor, int bits, Random& random) {
  if (tensor.name == "A" || tensor.name == "B") {
    const Tensor bytes{.shape = tensor.shape, .dtype = tensor.name == "A" ? DType::kInt8 : DType::kUInt8};
    return Elements::of(tensor.dtype, random_tasks::integers_of(bytes, random).floats());
  }
  return random_tasks::elements_of(tensor, [&] {
    if (tensor.name == "B_zeros") return static_cast<double>(random.below(uint64_t{1} << bits));
    return random_tasks::one_of(random, {1.0, -1.0, 2.0, -2.0});
  });
}

inline std::vector<float> naive_product(const Json& task, const Compute& compute,
                                        const TensorValues& values) {
  const auto named = [&](std::string_view name) {
    const auto found = std::ranges::find(compute.tensors, name, &Tensor::name);
    return found == compute.tensors.end() ? std::vector<float>()
                                          : values[found - compute.tensors.begin()].floats();
  };
  const std::vector<float> a = named("A"), a_scales = named("A_scales"), bytes = named("B");
  const std::vector<float> zeros = named("B_zeros"), scales = named("B_scales");
  const int64_t n = task.at("n").as_int(), k = task.at("k").as_int();
  const int64_t size = task.at("block_size").as_int(), bits = task.at("weight_bits").as_int();
  std::vector<float> result;
  for (int64_t place = 0; place < std::ssize(a) / k * n; ++place) {
    double sum = 0;
    for (int64_t i = place / n * k, j = place % n * k; j < (place % n + 1) * k; ++i, ++j) {
      const int field = static_cast<int>(bytes[j * bits / 8]) >> j * bits % 8 & ((1 << bits) - 1);
      const double zero = zeros.empty() ? static_cast<float>(1 << (bits - 1)) : zeros[j / size];
      sum += (field - zero) * scales[j / size] * a[i] * (a_scales.empty() ? 1 : a_scales[i / size]);
    }
    result.push_back(static_cast<float>(task.at("epilogue").as_array().empty() ? sum : std::max(sum, 0.0)));
  }
  return result;
}

inline void check(Device& device, const Target& target, int seed) {
  Random random(seed + 4000);
  const Json spelling = random_spelling(random, seed % 3 == 2);
  const Task task = make_task(spelling);
  const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
  Planner planner(target);
  for (const Point& member : integer_properties::members_of(*space, random)) {
    const Program program = space->lower(member);
    for (const SizeValues& sizes : ranged_properties::sizes_to_try(sizes_of(task.compute), random)) {
      const std::string kernel =
          fmt::format("{} with {} at {}", spelling.dump(), space->config_of(member).dump(), sizes);
      INFO("seed ", seed, ": ", kernel);
      const CrashNote note(kernel);
      const Compute compute = at_sizes(task.compute, sizes);
      const auto bits = static_cast<int>(spelling.at("weight_bits").as_int());
      TensorValues arguments;
      for (const Tensor& tensor : compute.tensors)
        arguments.push_back(tensor.is_argument() ? argument_for(tensor, bits, random) : Elements());
      const bool is_same = run_on_values(device, planner, task.compute, program, arguments, sizes).floats() ==
                           naive_product(spelling, compute, arguments);
      CHECK(is_same);
    }
  }
}

}  // namespace autotune::block_properties
