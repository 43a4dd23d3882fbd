#include "measure/extreme_operands.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/traverse.h"

namespace autotune {
namespace {

// With fewer than this many sums' worth of activations, some sum might not lie wholly at one end.
constexpr int64_t kRunsForBothEnds = 4;
// Every size of tile starts anew after so many pixels.
constexpr int64_t kPixelsOfPattern = 12;

// `is_greatest` takes an element's indices. If it ignores the last one, it is asked once a row.
Elements at_ends(const Tensor& tensor, bool rows_are_uniform, const auto& is_greatest) {
  const SeededData range = any_integers(tensor, 0);
  const int64_t ends[] = {static_cast<int64_t>(range.low), static_cast<int64_t>(std::floor(range.high))};
  const std::vector<int64_t> shape = fixed(tensor.shape);
  const size_t size = size_of(tensor.dtype);
  const size_t moving = shape.size() - (rows_are_uniform ? 1 : 0);
  const size_t run = size * (rows_are_uniform ? shape.back() : 1);
  std::string runs[2];
  for (int end = 0; end < 2; ++end) {
    while (runs[end].size() < run) runs[end].append(reinterpret_cast<const char*>(&ends[end]), size);
  }
  std::string bytes;
  std::vector<int64_t> indices(shape.size());
  for (const size_t total = tensor.bytes().fixed(); bytes.size() < total;) {
    bytes += runs[is_greatest(indices) ? 1 : 0];
    for (size_t d = moving; d-- > 0;) {
      if (++indices[d] < shape[d]) break;
      indices[d] = 0;
    }
  }
  return {tensor.dtype, std::move(bytes)};
}

Elements at_ends_by_position(Tensor tensor, const auto& is_greatest) {
  tensor.shape = {tensor.elements()};
  return at_ends(tensor, false, [&](const std::vector<int64_t>& at) { return is_greatest(at[0]); });
}

// The signs of a row of a transform are constant, or alternate singly or in pairs.
bool turns_at(int64_t pixel, uint64_t pattern) {
  const int64_t turns[] = {pixel / 2, (pixel + 1) / 2, pixel, 0};
  return turns[pattern % std::size(turns)] % 2 != 0;
}

}  // namespace

ExtremeOperands::ExtremeOperands(const Compute& compute, const Stage& stage,
                                 std::vector<SummedOperand> operands)
    : compute_(compute), stage_(stage), operands_(std::move(operands)) {
  std::ranges::stable_partition(operands_, [&](const SummedOperand& each) {
    return !compute.tensors[each.load->tensor()].is_constant();
  });
  if (operands_.size() < 2) return;
  for (const Expr& index : operands_[0].load->indices()) {
    const auto is_position = [&](const Axis& axis) {
      return depends_on(index, axis.name) && !depends_on(operands_[1].load, axis.name);
    };
    if (std::ranges::none_of(stage.spatial, is_position)) continue;
    std::ranges::copy_if(stage.reduce, std::back_inserter(taps_),
                         [&](const Axis& axis) { return depends_on(index, axis.name); });
  }
}

std::vector<ExtremeOperands::Along> ExtremeOperands::dimensions_of(const Expr& load) const {
  std::vector<Along> dimensions;
  for (const Expr& index : load->indices()) {
    const auto has = [&](const std::vector<Axis>& axes) {
      return std::ranges::any_of(axes, [&](const Axis& axis) { return depends_on(index, axis.name); });
    };
    dimensions.push_back(has(taps_) ? Along::kWindow : has(stage_.spatial) ? Along::kOutputs : Along::kSum);
  }
  return dimensions;
}

int64_t ExtremeOperands::count_along_outputs(const Expr& load) const {
  const std::vector<Along> along = dimensions_of(load);
  int64_t count = 1;
  for (size_t d = 0; d < along.size(); ++d)
    count *= along[d] == Along::kOutputs ? compute_.tensors[load->tensor()].shape[d].fixed() : 1;
  return count;
}

bool ExtremeOperands::needs(Extremes kind) const {
  if (kind != Extremes::kOppositeRuns) return kind == Extremes::kRuns || !taps_.empty();
  const int64_t elements = compute_.tensors[operands_[0].load->tensor()].elements().fixed();
  return elements < kRunsForBothEnds * volume(stage_.reduce).fixed() ||
         (operands_.size() > 1 && count_along_outputs(operands_[1].load) < 2);
}

Elements ExtremeOperands::activations(Extremes kind) const {
  const Tensor& tensor = compute_.tensors[operands_[0].load->tensor()];
  const std::vector<Along> along = dimensions_of(operands_[0].load);
  const std::vector<int64_t> shape = fixed(tensor.shape);
  if (kind != Extremes::kAlternating) {
    return at_ends(tensor, !along.empty() && along.back() == Along::kSum,
                   [&](const std::vector<int64_t>& at) {
                     int64_t row = 0;
                     int64_t rows = 1;
                     for (size_t d = 0; d < at.size(); ++d) {
                       if (along[d] == Along::kSum) continue;
                       row = row * shape[d] + at[d];
                       rows *= shape[d];
                     }
                     return (2 * row < rows) == (kind == Extremes::kRuns);
                   });
  }
  // Channels take the patterns in turns, so that even one tile meets them all. So do the parts of an image.
  return at_ends(tensor, false, [&](const std::vector<int64_t>& at) {
    uint64_t channel = 0;
    uint64_t part = 0;
    for (size_t d = 0; d < at.size(); ++d) {
      if (along[d] == Along::kWindow) {
        part = part * shape[d] + at[d] / kPixelsOfPattern;
      } else {
        channel = channel * shape[d] + at[d];
      }
    }
    uint64_t patterns = channel + scramble(part);
    bool is_greatest = scramble(patterns) % 2 != 0;
    for (size_t d = 0; d < at.size(); ++d) {
      if (along[d] == Along::kWindow) is_greatest ^= turns_at(at[d], std::exchange(patterns, patterns / 4));
    }
    return is_greatest;
  });
}

// Filters take the ends in turns. Of every five, three alternate along one window, another, or both.
Elements ExtremeOperands::weights(const Expr& load, bool is_opposite) const {
  const Tensor& tensor = compute_.tensors[load->tensor()];
  const std::vector<Along> along = dimensions_of(load);
  const std::vector<int64_t> shape = fixed(tensor.shape);
  return at_ends(tensor, !along.empty() && along.back() == Along::kSum, [&](const std::vector<int64_t>& at) {
    int64_t filter = 0;
    for (size_t d = 0; d < at.size(); ++d)
      filter = along[d] == Along::kOutputs ? filter * shape[d] + at[d] : filter;
    int64_t alternating = std::max<int64_t>(filter % 5 - 1, 0);
    bool is_greatest = (filter % 2 == 0) != is_opposite;
    for (size_t d = 0; d < at.size(); ++d) {
      if (along[d] == Along::kWindow)
        is_greatest ^= (std::exchange(alternating, alternating / 2) & at[d] & 1) != 0;
    }
    return is_greatest;
  });
}

bool ExtremeOperands::fill_for_usual_weights(TensorValues& arguments) const {
  if (operands_.size() < 2 || !compute_.tensors[operands_[1].load->tensor()].values) return false;
  arguments[operands_[0].load->tensor()] = activations(Extremes::kRuns);
  return true;
}

void ExtremeOperands::fill(Extremes kind, TensorValues& arguments) const {
  for (size_t i = 0; i < operands_.size(); ++i) {
    const auto& [load, zero_point] = operands_[i];
    arguments[load->tensor()] =
        i == 0 ? activations(kind)
               : weights(load, kind == Extremes::kOppositeRuns && count_along_outputs(load) < 2);
    if (!zero_point || !is_integer(compute_.tensors[*zero_point].dtype)) continue;
    // The greatest makes the largest correction. Two filters in three have theirs at the far end from them.
    arguments[*zero_point] = at_ends_by_position(compute_.tensors[*zero_point], [&](int64_t position) {
      return i == 0 || (position % 2 == 0) == (position % 3 == 1);
    });
  }
}

}  // namespace autotune
