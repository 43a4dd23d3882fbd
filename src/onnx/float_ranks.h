// A float32 input that decides an If is a size too: its rank among all float32s. Both zeros have rank 0, and
// NaNs lie beyond the infinities. So comparing two floats is comparing their ranks.
#pragma once

#include <bit>
#include <cmath>
#include <optional>

#include "ir/dim.h"

namespace autotune::graph {

inline int64_t rank_of_float(float number) {
  const auto magnitude = std::bit_cast<int32_t>(std::abs(number));
  return std::signbit(number) ? -magnitude : magnitude;
}

inline float float_of_rank(int64_t rank) {
  const auto magnitude = std::bit_cast<float>(static_cast<int32_t>(std::abs(rank)));
  return rank < 0 ? -magnitude : magnitude;
}

inline Expr float_of_rank(const OpenSize& rank) {
  const Dim size(rank);
  const Expr magnitude = bit_cast(cast(max(size, -size), DType::kInt32), DType::kFloat32);
  return select(less(size, 0), -magnitude, magnitude);
}

// Of a float32 constant, or of what the last function makes.
inline std::optional<Dim> rank_formula(const Expr& value) {
  if (value->type != DType::kFloat32) return std::nullopt;
  if (value->op == Op::kConstant) return rank_of_float(static_cast<float>(value->number));
  const OpenSizes sizes = sizes_of(value);
  return sizes.size() == 1 && value == float_of_rank(sizes[0]) ? std::optional(Dim(sizes[0])) : std::nullopt;
}

inline Expr is_rank_of_number(const Dim& rank) {
  return all_of({at_least(rank, rank_of_float(-INFINITY)), at_least(rank_of_float(INFINITY), rank)});
}

}  // namespace autotune::graph
