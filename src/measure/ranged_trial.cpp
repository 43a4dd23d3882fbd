#include "measure/ranged_trial.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace autotune {
namespace {

// A beaten config is spared what would take longer than these.
constexpr Seconds kLongCheck = 0.005;
constexpr Seconds kLongTiming = 0.02;
// A config that suits large calls may lose at a smaller size, but hardly by this much.
constexpr double kFarBehind = 2.5;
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

Seconds scaled_to(const SizeTime& size, const SizeTime& known) {
  return known.seconds * real(size.work) / real(known.work);
}

// The sizes share the time that one size gets in a task of fixed shapes.
Sampling sampling_at(const std::vector<SizeTime>& earlier, size_t count, const TrialTerms& terms) {
  Sampling sampling{.cache = terms.sampling.cache, .haste = static_cast<double>(count)};
  if (!terms.leaders) return sampling;
  const Seconds winners = terms.leaders->winner.by_size[earlier.size()].seconds;
  if (winners > kCallWorthTwoSamples) sampling.most_samples = 2;
  if (!terms.was_checked) sampling.best = winners;
  return sampling;
}

// Its mean time if the sizes to come go as the last did. Nothing unless it is far behind and the next is
// long.
std::optional<Seconds> estimate_if_hopeless(const Timing& so_far, const Leaders& leaders) {
  const size_t done = so_far.by_size.size();
  if (done == 0 || leaders.are_beaten_at_a_size(so_far.by_size, so_far.packing)) return std::nullopt;
  std::vector<SizeTime> times = leaders.winner.by_size;
  const double ratio = so_far.by_size.back().seconds / times[done - 1].seconds;
  if (ratio < kFarBehind || ratio * times[done].seconds < kLongTiming) return std::nullopt;
  for (size_t i = 0; i < times.size(); ++i)
    times[i].seconds = i < done ? so_far.by_size[i].seconds : ratio * times[i].seconds;
  const Seconds estimate = mean_seconds(times);
  return estimate > leaders.winner.seconds() ? std::optional(estimate) : std::nullopt;
}

Timing time_each_size(const TrialSizes& sizes, const Binary& binary, const TrialTerms& terms,
                      const RunAtSize& run) {
  const std::vector<size_t> timed = timed_positions(sizes);
  Timing timing{.packing = binary.packing};
  for (const size_t i : timed) {
    if (terms.leaders && !terms.was_checked) {
      if (const std::optional<Seconds> estimate = estimate_if_hopeless(timing, *terms.leaders)) {
        timing.costs = {*estimate};
        timing.is_partial = true;
        return timing;
      }
    }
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
  if (timing.is_partial) return timing;
  const bool is_beaten = terms.leaders && !terms.leaders->are_rivalled_by(timing);
  for (size_t i = end_of_opening(sizes); i < sizes.size() && !timing.is_partial; ++i) {
    if (!is_only_checked(sizes[i], binary)) continue;
    timing.is_partial = is_beaten && scaled_to(sizes[i].at, timing.by_size.back()) > kLongCheck;
    if (!timing.is_partial) run(i, kOnlyChecked);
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
