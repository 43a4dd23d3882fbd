#include "measure/leaders.h"

#include <algorithm>

namespace autotune {
namespace {

// A config this close behind may yet win the final.
constexpr double kCloseBehind = 1.02;
// One size's time is noisier than the mean, and a smaller gain would earn no interval.
constexpr double kAheadAtASize = 1.03;

}  // namespace

bool Leaders::are_beaten_at_a_size(std::span<const SizeTime> times, const std::string& packing) const {
  for (size_t i = 0; i < times.size() && packing == winner.packing; ++i) {
    if (kAheadAtASize * times[i].seconds < fastest[i]) return true;
  }
  return false;
}

bool Leaders::are_rivalled_by(const Timing& timing) const {
  return timing.seconds() < kCloseBehind * winner.seconds() ||
         are_beaten_at_a_size(timing.by_size, timing.packing);
}

void Leaders::add(const Timing& timing) {
  if (timing.is_partial) return;
  const bool packs_alike = timing.packing == winner.packing;
  if (timing.seconds() < winner.seconds()) winner = timing;
  if (timing.packing != winner.packing) return;
  for (size_t i = 0; i < fastest.size(); ++i)
    fastest[i] = packs_alike ? std::min(fastest[i], timing.by_size[i].seconds) : timing.by_size[i].seconds;
}

}  // namespace autotune
