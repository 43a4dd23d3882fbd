#include "log/intervals.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace autotune {
namespace {

// Finalists were timed side by side, and trials at different moments.
constexpr double kClearGainInFinal = 1.04;
constexpr double kClearGainInTrial = 1.15;

bool can_serve_beside(const Result& other, const Result& winner) {
  return other.packing == winner.packing && other.by_size().size() == winner.by_size().size();
}

double gain_over(const Result& winner, const Result& other, const std::vector<size_t>& sizes) {
  double log_gain = 0;
  for (const size_t i : sizes) log_gain += std::log(winner.by_size()[i].seconds / other.by_size()[i].seconds);
  return std::exp(log_gain / static_cast<double>(sizes.size()));
}

const Result* clear_leader_at(const std::vector<size_t>& sizes, const std::vector<const Result*>& ranking) {
  const Result& winner = *ranking.front();
  const Result* leader = &winner;
  double to_beat = winner.final ? kClearGainInFinal : kClearGainInTrial;
  for (const Result* other : ranking) {
    const bool met_winner = !winner.final || (other->final && other->final->round == winner.final->round);
    if (!met_winner || !can_serve_beside(*other, winner)) continue;
    if (const double gain = gain_over(winner, *other, sizes); gain > to_beat) {
      leader = other;
      to_beat = gain;
    }
  }
  return leader;
}

}  // namespace

std::vector<WorkInterval> intervals_of(const std::vector<const Result*>& ranking) {
  if (ranking.empty()) return {};
  // A call cannot tell sizes of equal work apart.
  std::map<int64_t, std::vector<size_t>> sizes_by_work;
  const std::vector<SizeTime>& times = ranking.front()->by_size();
  for (size_t i = 0; i < times.size(); ++i) sizes_by_work[times[i].work].push_back(i);

  std::vector<WorkInterval> intervals;
  int64_t below = 0;
  for (const auto& [work, sizes] : sizes_by_work) {
    const Result* leader = clear_leader_at(sizes, ranking);
    const auto middle =
        static_cast<int64_t>(std::sqrt(static_cast<double>(below) * static_cast<double>(work)));
    if (intervals.empty() || intervals.back().result != leader)
      intervals.push_back({intervals.empty() ? 0 : std::min(middle + 1, work), leader});
    below = work;
  }
  if (intervals.size() == 1) intervals.clear();
  return intervals;
}

std::vector<const Result*> leaders_by_size(const std::vector<const Result*>& ranking) {
  if (ranking.empty()) return {};
  const Result& winner = *ranking.front();
  std::vector<const Result*> leaders(winner.by_size().size(), &winner);
  for (const Result* other : ranking) {
    if (!can_serve_beside(*other, winner)) continue;
    for (size_t i = 0; i < leaders.size(); ++i) {
      if (other->by_size()[i].seconds < leaders[i]->by_size()[i].seconds) leaders[i] = other;
    }
  }
  return leaders;
}

}  // namespace autotune
