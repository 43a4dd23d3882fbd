// Several arrangements of one model on one device, timed in turns. A shared machine changes its speed from
// moment to moment, so only times from the same turn are compared.
#pragma once

#include <optional>
#include <vector>

#include "model/band_cut.h"
#include "run/running.h"

namespace autotune {

// One place's times, by turn. Where sizes vary, each is a sum over a few calls that count alike.
struct Turns {
  std::vector<std::vector<Seconds>> by_step;  // of the dense model; a fused run's are its last step's

  std::vector<Seconds> of(const model::StepRun& run) const;
};

class Arena {
 public:
  // The model has its dense layouts. Throws what Runner does.
  Arena(const model::Model& model, model::Runner& runner);

  const SizeValues& usual_sizes() const { return calls_.front().sizes; }

  // Compiles the arrangement, and loads it in place of the one that was there. The outputs of the first to
  // enter are the standard. Returns how far this one's are from those, relative to their norm.
  double enter(int place, const model::Tuning& tuning);
  // For about so long, but at least a few turns.
  std::vector<Turns> race(const std::vector<int>& places, Seconds duration);
  Seconds length_of_race(int places, Seconds duration) const;
  // The medians of longer stretches of calls, as `run` takes them. A slow model gets fewer stretches.
  std::vector<Seconds> latencies(const std::vector<int>& places, Seconds duration);
  int64_t fused_groups(int place) const { return entrants_.at(place).fused_groups; }

 private:
  struct Call {
    SizeValues sizes;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::optional<Seconds> seconds;  // when it was first timed
  };

  struct Entrant {
    model::Tuning tuning;
    std::vector<size_t> step_of_launch;
    int64_t fused_groups = 0;
  };

  double load(int place, const model::Tuning& tuning);
  int32_t slot_of(int place, size_t call) const;
  double drift_from(const std::vector<std::string>& outputs, const Call& call) const;

  const model::Model& model_;
  model::Runner& runner_;
  model::KnownCode code_;
  std::vector<Call> calls_;
  std::map<int, Entrant> entrants_;  // by place
};

}  // namespace autotune
