#include "tune/arena.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compile/layout_choices.h"
#include "model/inputs.h"
#include "model/sample_sizes.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"
#include "support/statistics.h"

namespace autotune {
namespace {

// How far through the ranges a second call lies, by ratio, so that no choice serves only small ones.
constexpr double kLargeShare = 0.9;
constexpr int kFewestTurns = 5;
constexpr int kMostTurns = 41;
constexpr Seconds kShortestTurn = 2e-3;
constexpr int64_t kMostCallsOfTurn = 50;
constexpr int kStretches = 4;
constexpr Seconds kLongCall = 10e-3;

// Whole calls come before those that are timed step by step, and bring the arrangement's weights back into
// the caches. To a long call that makes no difference.
int64_t whole_calls_of_turn(Seconds call) {
  if (call >= kLongCall) return 0;
  return std::llround(kShortestTurn / std::max(call, kShortestTurn / kMostCallsOfTurn)) + 1;
}

}  // namespace

std::vector<Seconds> Turns::of(const model::StepRun& run) const {
  std::vector<Seconds> times;
  for (const std::vector<Seconds>& turn : by_step) {
    const auto steps = std::span(turn).subspan(run.first, run.size());
    times.push_back(std::accumulate(steps.begin(), steps.end(), 0.0));
  }
  return times;
}

Arena::Arena(const model::Model& model, model::Runner& runner) : model_(model), runner_(runner) {
  calls_.push_back({model::sizes_of_call(model, {})});
  const std::vector<SizeValues> large = model::sample_sizes(model, kLargeShare);
  if (model.typical.empty() && !large.empty() && large.front() != usual_sizes())
    calls_.push_back({large.front()});
  for (Call& call : calls_) call.inputs = model::input_bytes(model, {}, call.sizes);
}

int32_t Arena::slot_of(int place, size_t call) const {
  return static_cast<int32_t>(place * calls_.size() + call);
}

double Arena::drift_from(const std::vector<std::string>& outputs, const Call& call) const {
  double worst = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = model_.outputs[i].dtype;
    const model::Drift drift = model::drift_of({dtype, outputs[i]}, {dtype, call.outputs[i]});
    const double error = is_float(dtype) || drift.changed == 0
                             ? drift.relative
                             : std::min(drift.relative, real(drift.changed) / real(drift.elements));
    worst = std::max(worst, drift.not_finite > 0 ? INFINITY : error);
  }
  return worst;
}

double Arena::enter(int place, const model::Tuning& tuning) {
  const int before = runner_.reconnections();
  const double drift = load(place, tuning);
  const int after = runner_.reconnections();
  if (after == before) return drift;
  // Their code is known by now, so the device has no long silence to give up on.
  for (const auto& [other, entrant] : std::exchange(entrants_, {})) load(other, entrant.tuning);
  if (runner_.reconnections() != after) throw model::DeviceLost("the link to the device keeps breaking");
  return drift;
}

double Arena::load(int place, const model::Tuning& tuning) {
  model::Model laid_out = model_;
  const std::vector<size_t> origins = lay_out(laid_out, tuning);
  const model::Executable executable = compile_model(laid_out, tuning, &code_);
  Entrant& entrant = entrants_[place] = {.tuning = tuning, .fused_groups = executable.fused()};
  for (size_t s = 0; s < origins.size(); ++s)
    std::fill_n(std::back_inserter(entrant.step_of_launch), executable.parts[s].launches, origins[s]);
  double drift = 0;
  for (size_t c = 0; c < calls_.size(); ++c) {
    Call& call = calls_[c];
    const std::vector<std::string> outputs =
        runner_.run(laid_out, executable, call.inputs, call.sizes, slot_of(place, c));
    if (!call.seconds) {
      call.outputs = outputs;
      call.seconds = runner_.time(1, false, slot_of(place, c), false).calls.front();
    }
    drift = std::max(drift, drift_from(outputs, call));
  }
  return drift;
}

std::vector<Turns> Arena::race(const std::vector<int>& places, Seconds duration) {
  std::vector<Turns> all(places.size());
  const Seconds end = monotonic_now() + duration;
  for (int turn = 0; turn < kFewestTurns || (turn < kMostTurns && monotonic_now() < end); ++turn) {
    for (size_t p = 0; p < places.size(); ++p) {
      throw_if_interrupted();
      std::vector<Seconds>& steps = all[p].by_step.emplace_back(model_.steps.size());
      for (size_t c = 0; c < calls_.size(); ++c) {
        const Timed timed =
            runner_.time(whole_calls_of_turn(calls_[c].seconds.value()), true, slot_of(places[p], c), false);
        const std::vector<size_t>& owners = entrants_.at(places[p]).step_of_launch;
        for (size_t k = 0; k < std::min(owners.size(), timed.launches.size()); ++k)
          steps[owners[k]] += timed.launches[k] * calls_.front().seconds.value() / calls_[c].seconds.value();
      }
    }
  }
  return all;
}

Seconds Arena::length_of_race(int places, Seconds duration) const {
  Seconds turn = 0;
  for (const Call& call : calls_)
    turn += places * call.seconds.value() *
            real(std::max<int64_t>(2 * whole_calls_of_turn(call.seconds.value()), 1));
  return std::max(kFewestTurns * turn, std::min(kMostTurns * turn, duration + turn));
}

std::vector<Seconds> Arena::latencies(const std::vector<int>& places, Seconds duration) {
  constexpr int64_t kMostCalls = 250;
  const double of_stretch = duration / real(kStretches * std::ssize(places));
  const auto calls =
      std::llround(std::clamp(of_stretch / calls_.front().seconds.value(), 1.0, real(kMostCalls)));
  std::vector<std::vector<Seconds>> times(places.size());
  const Seconds end = monotonic_now() + duration;
  for (int stretch = 0; stretch == 0 || (stretch < kStretches && monotonic_now() < end); ++stretch) {
    for (size_t p = 0; p < places.size(); ++p) {
      throw_if_interrupted();
      const std::vector<Seconds> timed = runner_.time(calls, false, slot_of(places[p], 0), false).calls;
      // The first of a stretch finds the caches full of another's data.
      times[p].insert(times[p].end(), timed.begin() + std::ssize(timed) / 4, timed.end());
    }
  }
  std::vector<Seconds> medians;
  for (std::vector<Seconds>& of_place : times) medians.push_back(median(std::move(of_place)));
  return medians;
}

}  // namespace autotune
