// Judging a product's outputs by the sizes of their own terms, which is what a plain sum's errors follow.
#pragma once

#include <doctest/doctest.h>

#include <cmath>

#include "ir/reference.h"
#include "schedule/schedule.h"

namespace autotune {

// The default config, but for its algorithm.
inline Program lowered_as(const Compute& compute, const Target& target, const char* algorithm) {
  const auto space = make_schedule_space(compute, target, CacheMode::kWarm);
  Point point = space->default_point();
  const std::vector<Json>& names = space->knobs().back().values;
  point.back() = static_cast<int32_t>(std::ranges::find(names, Json(algorithm)) - names.begin());
  REQUIRE(point.back() < std::ssize(names));
  return space->lower(*space->normalize(point));
}

// The first two tensors are the factors. An output whose terms are all zeros must be exactly zero.
inline int spoiled_outputs(const Compute& compute, TensorValues arguments, const Elements& found) {
  const TensorId output = compute.stages.back().output;
  const Elements expected = evaluate_reference(compute, arguments, 1)[output];
  for (const TensorId id : {0, 1}) {
    std::vector<float> sizes = arguments[id].floats();
    for (float& value : sizes) value = std::abs(value);
    arguments[id] = Elements::of(DType::kFloat32, sizes);
  }
  const Elements scale = evaluate_reference(compute, arguments, 1)[output];
  int spoiled = 0;
  for (int64_t i = 0; i < found.size(); ++i) {
    const double value = found.number(i);
    const double truth = expected.number(i);
    const bool is_right = std::isnan(truth) ? std::isnan(value)
                          : std::isinf(truth) || scale.number(i) == 0
                              ? value == truth && std::signbit(value) == std::signbit(truth)
                              : std::abs(value - truth) <= 2e-5 * scale.number(i);
    spoiled += is_right ? 0 : 1;
  }
  return spoiled;
}

}  // namespace autotune
