#include "tune/prior_trials.h"

#include <utility>

#include "support/interrupt.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

// Other tools' results hold constants as knobs of one value, and a knob may have been added or dropped since.
Config in_terms_of(const Space& space, const Config& config) {
  Config ours = Json::object();
  for (const Knob& knob : space.knobs()) {
    const Json* value = knob.values.size() == 1 ? knob.values.data() : config.find(knob.name);
    if (value != nullptr) ours.set(knob.name, *value);
  }
  return ours;
}

}  // namespace

void PriorTrials::add(const RunRecord& run) {
  if (unread_workloads_.empty() || unread_workloads_.back() != run.workload)
    unread_workloads_.push_back(run.workload);
}

void PriorTrials::read_workloads() {
  for (const Json& spelling : std::exchange(unread_workloads_, {})) {
    try {
      for (const Task& task : workload_from_json(spelling, "run line").tasks) {
        if (!task.own_space()) others_.try_emplace(task.key, OtherTask{task, nullptr});
      }
    } catch (const InputError&) {
      continue;  // a later release may know operators that this one does not
    }
  }
}

void PriorTrials::add(const TrialRecord& trial) {
  // Users' knobs mean what their names say, so they carry over from an edited source or another table.
  bool taken = false;
  for (const auto& [key, search] : tasks_) {
    if (search->task.own_space())
      taken |= add(trial, in_terms_of(search->space(), trial.config), key, search->space());
  }
  if (const Space* space = taken ? nullptr : space_of(trial.task))
    add(trial, trial.config, trial.task, *space);
}

bool PriorTrials::add(const TrialRecord& trial, const Config& config, const std::string& key,
                      const Space& space) {
  const std::optional<Point> point = space.point_of(config);
  std::optional<Observation> observation = point ? observation_of(*point, trial.outcome) : std::nullopt;
  if (observation)
    series_[{key, trial.task, trial.target, trial.space_version}].push_back(std::move(*observation));
  return observation.has_value();
}

size_t PriorTrials::teach(TunerFactory& tuners) const {
  size_t used = 0;
  for (const auto& [series, observations] : series_) {
    throw_if_interrupted();
    const std::string& key = std::get<0>(series);
    if (const auto ours = tasks_.find(key); ours != tasks_.end()) {
      ours->second->tuner().hint(observations);
    } else {
      tuners.make(*others_.at(key).space, 0)
          ->hint(observations);  // so that its family's cost model can learn from it
    }
    used += observations.size();
  }
  return used;
}

const Space* PriorTrials::space_of(const std::string& key) {
  if (const auto ours = tasks_.find(key); ours != tasks_.end()) return &ours->second->space();
  read_workloads();
  const auto found = others_.find(key);
  if (found == others_.end()) return nullptr;
  OtherTask& other = found->second;
  if (!other.space) other.space = make_space_(other.task);
  return other.space.get();
}

}  // namespace autotune
