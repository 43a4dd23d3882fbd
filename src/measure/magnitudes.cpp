#include "measure/magnitudes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kSampledValues = 1024;
// Values this far above the next smaller one are of another kind.
constexpr double kGap = 100;
// Cancellation leaves a few stragglers far below the rest, and they make no gap.
constexpr size_t kStragglersOneIn = 32;
constexpr double kMostTimesMedian = 16;
// So few values, or so sparse, say nothing of how exact the zeros between them can be.
constexpr size_t kFewValues = 16;
constexpr double kSparseShare = 0.1;

template <typename Visit>
void for_each_magnitude(DType dtype, std::string_view elements, const Visit& visit) {
  const size_t size = size_of(dtype);
  for (size_t at = 0; at < elements.size(); at += size) {
    const double value = std::abs(decode_one(dtype, reinterpret_cast<const std::byte*>(&elements[at])));
    if (std::isfinite(value)) visit(value);
  }
}

// Those with the least hashes are an even sample of the distinct values, however often each occurs. In order.
std::vector<double> distinct_sample(DType dtype, std::string_view elements) {
  std::map<uint64_t, double> by_hash;
  uint64_t highest = UINT64_MAX;
  for_each_magnitude(dtype, elements, [&](double value) {
    const uint64_t hash = scramble(std::bit_cast<uint64_t>(value));
    if (value == 0 || hash > highest) return;
    by_hash.try_emplace(hash, value);
    if (by_hash.size() > kSampledValues) highest = by_hash.extract(std::prev(by_hash.end())).key();
  });
  std::vector<double> values;
  values.reserve(by_hash.size());
  for (const auto& [hash, value] : by_hash) values.push_back(value);
  std::ranges::sort(values);
  return values;
}

double largest_ordinary(const std::vector<double>& sorted) {
  size_t end = sorted.size() / kStragglersOneIn + 1;
  while (end < sorted.size() && sorted[end] <= kGap * sorted[end - 1]) ++end;
  // A small value such as a GELU's tail comes from terms near 1, and has their errors.
  const double bound = std::max(kMostTimesMedian * sorted[(end - 1) / 2], 1.0);
  return end < sorted.size() ? std::min(bound, sorted[end - 1] * std::sqrt(kGap)) : bound;
}

struct RootMeanSquare {
  long double squares = 0;
  int64_t count = 0;

  void add(long double value) {
    squares += value * value;
    ++count;
  }
  double value() const { return static_cast<double>(std::sqrt(squares / static_cast<long double>(count))); }
};

}  // namespace

Magnitudes magnitudes_of(DType dtype, std::string_view elements, double never_huge) {
  const std::vector<double> sample = distinct_sample(dtype, elements);
  if (sample.empty()) return {.rms = 1, .ordinary = 1, .small = 1};
  const double bound = std::max(largest_ordinary(sample), never_huge);
  RootMeanSquare all;
  RootMeanSquare ordinary;
  double largest = 0;
  int64_t nonzero = 0;
  for_each_magnitude(dtype, elements, [&](double value) {
    all.add(value);
    if (value <= bound) ordinary.add(value);
    largest = std::max(largest, value);
    if (value > 0) ++nonzero;
  });
  const bool zeros_prevail =
      nonzero < all.count && (sample.size() < kFewValues ||
                              static_cast<double>(nonzero) < kSparseShare * static_cast<double>(all.count));
  return {.largest = largest,
          .rms = all.value(),
          .ordinary = zeros_prevail ? std::min(ordinary.value(), 1.0) : ordinary.value(),
          .small = sample[sample.size() / kStragglersOneIn]};
}

}  // namespace autotune
