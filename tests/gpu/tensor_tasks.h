// Random tasks and configs for tensor cores.
#pragma once

#include "common/random_tasks.h"
#include "schedule/schedule.h"
#include "task/task_math.h"

namespace autotune {

// A field of a task that takes it to tensor cores, and the first architecture that has them.
struct Precision {
  const char* field;
  const char* value;
  int architecture;
};

inline constexpr Precision kPrecisions[] = {{"dtype", "float16", 75},
                                            {"dtype", "bfloat16", 80},
                                            {"math", "tf32", 80},
                                            {"math", "float16", 75},
                                            {"math", "bfloat16", 80}};

// Large enough for whole tiles and full pipelines, with sides that allow each width of load.
inline Json large_product(Random& random) {
  using random_tasks::one_of;
  const auto side = [&](int64_t most) {
    const auto step = one_of<int64_t>(random, {1, 2, 4, 8, 8, 8, 32});
    return step * random.between(1, most / step);
  };
  if (random.chance(0.5)) {
    Json matmul = Json::object({{"op", "matmul"}, {"m", side(200)}, {"n", side(200)}, {"k", side(700)}});
    for (const char* key : {"transpose_a", "transpose_b", "constant_b"}) matmul.set(key, random.chance(0.4));
    return matmul.set("batch", random_tasks::batch(random));
  }
  const auto kernel = one_of<int64_t>(random, {1, 3, 3});
  return Json::object({{"op", "conv"},
                       {"in_channels", side(80)},
                       {"out_channels", side(100)},
                       {"size", std::vector{random.between(3, 14), side(32)}},
                       {"kernel", kernel},
                       {"pad", kernel / 2},
                       {"stride", one_of(random, {1, 1, 2})},
                       {"layout", one_of(random, {"NHWC", "NHWC", "NCHW"})},
                       {"constant_weights", random.chance(0.85)}});
}

inline bool offers_tensor_cores(const Space& space) {
  return std::ranges::find(space.knobs(), "schedule", &Knob::name)->values.back() == Json("tensor");
}

inline Point tensor_member(const Space& space, Random& random) {
  for (;;) {
    const Point member = *space.draw(random);
    if (space.config_of(member).at("schedule") == Json("tensor")) return member;
  }
}

inline Task tensor_task(const Precision& precision, const Target& target, Random& random) {
  for (;;) {
    Json spelling = random.chance(0.6) ? large_product(random) : random_tasks::contraction(random);
    spelling.set("epilogue", random_tasks::epilogue(random));
    // A window that meets only padding leaves no product, and may not name a math.
    Task task = precision.field == std::string("math")
                    ? with_math(make_task(spelling), *math_named(precision.value))
                    : make_task(spelling.set(precision.field, precision.value));
    if (offers_tensor_cores(*make_schedule_space(task.compute, target, CacheMode::kWarm))) return task;
  }
}

}  // namespace autotune
