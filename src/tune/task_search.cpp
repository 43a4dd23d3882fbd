#include "tune/task_search.h"

#include <algorithm>

namespace autotune {

std::optional<Observation> observation_of(const Point& point, const Outcome& outcome) {
  if (const auto* timing = std::get_if<Timing>(&outcome)) return Observation{point, timing->seconds()};
  if (std::get<Failure>(outcome).blame == Blame::kEnvironment) return std::nullopt;
  return Observation{point, std::nullopt};
}

const Space& TaskSearch::space() {
  if (!made_space) make_space_and_tuner(*this);
  return *made_space;
}

Tuner& TaskSearch::tuner() {
  space();
  return *made_tuner;
}

bool TaskSearch::is_timed_as_today(const Timing& timing) const {
  return are_timed_alike(timing.by_size, timed_sizes);
}

void TaskSearch::add(const Point& point, const TrialRecord& trial) {
  ++trials;
  if (std::holds_alternative<Failure>(trial.outcome)) ++failures;
  const std::optional<Observation> observation = observation_of(point, trial.outcome);
  if (!observation) return;
  tuner().tell(*observation);
  stats.record(observation->seconds);
  if (!trial.binary.empty()) binaries.add(point, trial.binary);
}

}  // namespace autotune
