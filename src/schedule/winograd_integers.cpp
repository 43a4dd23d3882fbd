// Winograd's algorithm, exactly, in integers.
//
// The weights' transform is scaled to whole numbers, so the way back gives a multiple of the sum. It may wrap
// round in int32, since the odd part of that factor has an inverse modulo 2^32. Only the part that is a power
// of two costs bits, and the sum must be small enough to spare them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>

#include "schedule/algorithms.h"
#include "schedule/winograd.h"
#include "schedule/word_coding.h"
#include "schedule/words.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

using TransformMatrix = WinogradTransforms::Matrix;

// Makes the matrices whole, and returns the factor by which they then scale each window's result.
int64_t make_whole(const WinogradTransforms& transforms) {
  const TransformMatrix& weights = transforms.weights;
  const auto is_whole = [](double entry) { return std::abs(entry - std::round(entry)) < 1e-9; };
  int64_t factor = 1;
  while (!std::ranges::all_of(*weights.entries, [&](double entry) { return is_whole(entry * real(factor)); }))
    ++factor;
  for (double& entry : *weights.entries) entry = std::round(entry * real(factor));
  // The row for infinity would be by far the largest, so the way back does part of its scaling.
  constexpr double kMoved = 4;
  if (double& corner = weights(weights.rows - 1, weights.columns - 1); corner > kMoved) {
    corner /= kMoved;
    transforms.output(transforms.output.rows - 1, transforms.output.columns - 1) *= kMoved;
  }
  return factor;
}

// By how much a transform along one window may raise the greatest magnitude.
double gain_of(const TransformMatrix& matrix) {
  double gain = 0;
  for (int row = 0; row < matrix.rows; ++row) {
    double sum = 0;
    for (int column = 0; column < matrix.columns; ++column) sum += std::abs(matrix(row, column));
    gain = std::max(gain, sum);
  }
  return gain;
}

double magnitude_within(const Range& range) { return real(std::max(-range.least, range.most)); }

// Newton's method doubles the right bits in each step.
uint32_t inverse_of_odd(uint32_t odd) {
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return inverse;
}

// Each pixel of the image less its zero point, and the weights less theirs, can be transformed ahead.
bool has_plain_zeros(const Compute& compute, const Convolution& conv) {
  const auto enters = [](const Expr& zero) {
    return [&zero](const Axis& axis) { return depends_on(zero, axis.name); };
  };
  const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
  return std::ranges::none_of(chain({conv.positions, conv.filters}), enters(conv.image_zero)) &&
         std::ranges::none_of(conv.positions, enters(conv.weights_zero)) && !conv.weights_zero->is_open &&
         std::ranges::all_of(parts_of(conv.weights_zero, Op::kLoad), is_constant);
}

}  // namespace

std::optional<Compute> integer_winograd(const Compute& compute, int outputs) {
  if (compute.stages.size() != 1 || !integer_factors(compute.stages[0])) return std::nullopt;
  const std::optional<Convolution> conv = find_convolution(compute, compute.stages[0]);
  if (!conv || !conv->windows[0].is_of_three_neighbours() || !has_plain_zeros(compute, *conv))
    return std::nullopt;

  const WinogradTransforms transforms(outputs, 3);
  const auto windows = static_cast<double>(conv->windows.size());
  const auto factor = static_cast<uint32_t>(std::pow(make_whole(transforms), windows));
  const double pixel = magnitude_within(range_of(compute, {conv->image, conv->image_zero}));
  const double weight = magnitude_within(range_of(compute, {conv->weights, conv->weights_zero}));
  constexpr double kMostShort = std::numeric_limits<int16_t>::max();
  if (pixel * std::pow(gain_of(transforms.input), windows) > kMostShort ||
      weight * std::pow(gain_of(transforms.weights), windows) > kMostShort)
    return std::nullopt;

  // Counted from the middle of the bytes' range, a sum is half as large. Padding is a byte too: the zero
  // point.
  constexpr int kHalfOfBytes = 128;
  const int lost_bits = std::countr_zero(factor);
  const double room = std::exp2(31 - lost_bits) / real(volume(compute.stages[0].reduce).fixed()) / weight;
  const DType dtype = conv->image->dtype();
  const Range zeros = range_of_value(compute, conv->image_zero);
  const Range bytes = Tensor{.dtype = dtype}.range();
  const bool can_center = size_of(dtype) == 1 && zeros.least >= bytes.least && zeros.most <= bytes.most;
  if ((can_center ? std::min<double>(pixel, kHalfOfBytes) : pixel) >= room) return std::nullopt;

  return with_winograd_stages(compute, [&](Compute& result, const Stage& stage, const Convolution& there) {
    std::vector<Stage> stages;
    Expr middle = structural_zero(DType::kInt32);
    if (pixel >= room) {
      const Stage& sum =
          stages.emplace_back(sum_of_factor(result, stage, {there.weights, there.weights_zero}));
      middle = (integer_constant(bytes.least + kHalfOfBytes, DType::kInt32) - there.image_zero) *
               result.at(sum.output, sum.indices);
    }
    const Expr scaled =
        reduced(DType::kInt32) * integer_constant(inverse_of_odd(factor >> lost_bits), DType::kInt32);
    const Expr finish = bitwise(Op::kShiftRight, scaled - middle * (1 << lost_bits), lost_bits) + middle;
    std::ranges::move(winograd_stages(result, stage, there, transforms, finish), std::back_inserter(stages));
    return stages;
  });
}

}  // namespace autotune
