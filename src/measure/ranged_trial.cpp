#include "measure/ranged_trial.h"

namespace autotune {
namespace {

constexpr Seconds kCallWorthTwoSamples = 0.01;

std::vector<size_t> timed_positions(const TrialSizes& sizes) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].is_timed()) positions.push_back(i);
  }
  return positions;
}

// By the code, so that another attempt meets the same sizes.
bool is_only_checked(const TrialSize& size, const Binary& binary) {
  return !size.is_timed() &&
         (!size.turn || *size.turn == static_cast<int>(hash_bytes(binary.hash) % kOddTurns));
}

size_t end_of_opening(const TrialSizes& sizes) {
  const std::vector<size_t> timed = timed_positions(sizes);
  return timed[timed.size() / 2];
}

// The sizes share the time that one size gets in a task of fixed shapes.
Sampling sampling_at(const std::vector<SizeTime>& earlier, size_t count, const TrialTerms& terms) {
  Sampling sampling{.cache = terms.sampling.cache, .haste = static_cast<double>(count)};
  if (!terms.winner) return sampling;
  const Seconds winners = terms.winner->by_size[earlier.size()].seconds;
  if (winners > kCallWorthTwoSamples) sampling.most_samples = 2;
  if (!terms.was_checked) sampling.best = winners;
  return sampling;
}

Timing time_each_size(const TrialSizes& sizes, const Binary& binary, const TrialTerms& terms,
                      const RunAtSize& run) {
  const std::vector<size_t> timed = timed_positions(sizes);
  Timing timing{.packing = binary.packing};
  for (const size_t i : timed) {
    const Seconds seconds = median(run(i, sampling_at(timing.by_size, timed.size(), terms)));
    timing.by_size.emplace_back(sizes[i].at).seconds = seconds;
  }
  timing.costs = {mean_seconds(timing.by_size)};
  return timing;
}

}  // namespace

std::vector<size_t> opening_checks(const TrialSizes& sizes, const Binary& binary) {
  std::vector<size_t> positions;
  for (size_t i = 0, end = end_of_opening(sizes); i < end; ++i) {
    if (is_only_checked(sizes[i], binary)) positions.push_back(i);
  }
  return positions;
}

Timing run_ranged_trial(const TrialSizes& sizes, const Binary& binary, const TrialTerms& terms,
                        const RunAtSize& run) {
  if (terms.was_checked) return time_each_size(sizes, binary, terms, run);
  for (const size_t i : opening_checks(sizes, binary)) run(i, kOnlyChecked);
  Timing timing = time_each_size(sizes, binary, terms, run);
  for (size_t i = end_of_opening(sizes); i < sizes.size(); ++i) {
    if (is_only_checked(sizes[i], binary)) run(i, kOnlyChecked);
  }
  return timing;
}

Timing pooled_by_size(const std::vector<Timing>& turns) {
  Timing pooled = turns.front();
  for (size_t i = 0; i < pooled.by_size.size(); ++i) {
    std::vector<Seconds> samples;
    for (const Timing& turn : turns) samples.push_back(turn.by_size[i].seconds);
    pooled.by_size[i].seconds = median(samples);
  }
  pooled.costs = {mean_seconds(pooled.by_size)};
  return pooled;
}

}  // namespace autotune
