// How far from the reference a right kernel may be.
#include <algorithm>
#include <cmath>

#include "ir/contraction.h"
#include "ir/reference.h"
#include "ir/rounding.h"

namespace autotune {
namespace {

// Fewer results than this may all be small by chance.
constexpr size_t kFewResults = 64;

// The size of the results, or of their terms.
double scale_of(const std::vector<float>& expected, int64_t longest_sum) {
  double squares = 0;
  for (const double value : expected) squares += std::isfinite(value) ? value * value : 0;
  const double scale = std::sqrt(squares / static_cast<double>(std::max<size_t>(expected.size(), 1)));
  // A few sums may come out small by chance, and any number may cancel exactly. Then they say nothing of
  // the size of their terms.
  const bool is_telling = (expected.size() >= kFewResults || longest_sum == 1) && scale >= 1e-12;
  return is_telling ? scale : std::max(scale, 1.0);
}

// A bound for any data would hide a dropped term, and could not see through an epilogue. So this is twice
// the worst that rounding does to these data.
double room_for_rounding(const std::vector<float>& expected, const Elements& with_rounding, Math math,
                         double scale) {
  double worst = 0;
  size_t moved = 0;
  for (int64_t i = 0; i < with_rounding.size(); ++i) {
    const double error = std::abs(with_rounding.number(i) - expected[i]);
    if (!std::isfinite(error) || error == 0) continue;
    worst = std::max(worst, error);
    ++moved;
  }
  return 2 * worst + (moved < kFewResults ? 2 * rounding_error(math) * scale : 0);
}

}  // namespace

Tolerance tolerance_for(const Compute& compute, TensorId output, const std::vector<float>& expected,
                        const TensorValues& arguments, int threads, const Checkpoint& checkpoint) {
  const DType dtype = compute.tensors[output].dtype;
  if (!is_float(dtype)) return {};
  int64_t longest_sum = 1;
  for (const Stage& stage : compute.stages) longest_sum = std::max(longest_sum, volume(stage.reduce).most());
  // The first term leaves room for Winograd's transforms; rounding in a sum grows like a random walk.
  double relative = 1e-4 + 4e-7 * std::sqrt(static_cast<double>(longest_sum));
  const double scale = scale_of(expected, longest_sum);
  double absolute = relative * scale + least_positive(dtype);
  if (compute.math != Math::kFloat32) {
    // Each by itself, since their errors may cancel and a kernel need not round them all.
    for (const Stage& stage : compute.stages) {
      if (!multiplies_float32(compute, stage)) continue;
      const TensorValues with_rounding = evaluate_reference(compute, arguments, threads, checkpoint,
                                                            {.with_rounded_operands = stage.output});
      absolute += room_for_rounding(expected, with_rounding[output], compute.math, scale);
    }
    // Tensor cores round a sum towards zero after every few terms, and those errors never cancel.
    relative += 0x1p-26 * static_cast<double>(longest_sum);
  }
  // The least error can tip the final rounding the other way.
  return {static_cast<float>(absolute), static_cast<float>(relative + precision_of(dtype))};
}

Tolerance tolerance_for(const Compute& compute, TensorId output, const std::vector<float>& expected,
                        int threads, const Checkpoint& checkpoint) {
  const TensorValues arguments = compute.math == Math::kFloat32 ? TensorValues() : test_arguments(compute);
  return tolerance_for(compute, output, expected, arguments, threads, checkpoint);
}

}  // namespace autotune
