#include "search/teachers.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr size_t kMostSuggestions = 16;  // of one teacher
constexpr size_t kMostFavourites = 64;   // of one teacher

}  // namespace

Teachers::Teachers(const Space& space) : default_(space.default_point()) {
  const auto varying =
      std::ranges::count_if(space.knobs(), [](const Knob& knob) { return knob.values.size() > 1; });
  far_ = static_cast<int>(varying + 2) / 3;
}

void Teachers::add(std::vector<Observation> observations) {
  std::erase_if(observations, [](const Observation& observation) { return !observation.seconds; });
  if (observations.empty()) return;
  std::ranges::stable_sort(observations, {}, &Observation::seconds);
  for (size_t i = 0; i < std::min(observations.size(), kMostFavourites); ++i)
    favourites_.push_back(observations[i].point);

  std::vector<Point>& chosen = suggestions_of_each_.emplace_back();
  for (const Observation& observation : observations) {
    const auto is_far = [&](const Point& other) { return knobs_apart(observation.point, other) >= far_; };
    if (std::ranges::all_of(chosen, is_far)) chosen.push_back(observation.point);
    if (chosen.size() == kMostSuggestions) break;
  }

  suggestions_.clear();
  PointSet seen = {default_};
  for (size_t place = 0; place < kMostSuggestions; ++place) {
    for (const std::vector<Point>& list : suggestions_of_each_) {
      if (place < list.size() && seen.insert(list[place]).second) suggestions_.push_back(list[place]);
    }
  }
}

}  // namespace autotune
