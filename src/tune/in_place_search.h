// Choices are tried in place, where each kernel finds the caches and the
// threads as its neighbours left them. Then the model's latency is measured, untuned and tuned.
//
// One arrangement tries many proposals at once, each for other steps, since every launch is timed by itself.
#pragma once

#include <functional>
#include <optional>

#include "log/record.h"
#include "log/standings.h"
#include "model/steps.h"
#include "tune/options.h"
#include "tune/summary.h"

namespace autotune {

struct InPlaceRequest {
  model::Model model;
  const TuneOptions& options;
  const Standings& standings;
  Seconds duration = 0;  // if it is too short for any trials, the model is only measured
  std::function<void(const std::string&)> show;  // is told now and then how far it has got
};

struct InPlaceResult {
  ModelRecord record;  // without a timestamp
  MeasuredLatency latency;
};

// Throws Error if the model cannot be run.
InPlaceResult search_in_place(InPlaceRequest request);

}  // namespace autotune
