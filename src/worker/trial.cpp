#include "worker/trial.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/hash.h"

namespace autotune {
namespace {

// A sample lasts this long at least, so that the clock and the threads' wake-up do not show in it.
constexpr Seconds kShortestSample = 100e-6;
// An idle GPU takes some microseconds to get going, and so do the sleeping threads of OpenCL on a CPU. In
// cold timing it is never idle: it is filling its cache.
constexpr Seconds kShortestWarmGpuSample = 1e-3;
constexpr double kMostCallsPerSample = 1 << 16;
// Restoring a buffer may take far longer than the call that follows.
constexpr double kMostRestoredCallsPerSample = 16;
// In a call this long, neither the caches' state nor a lost time slice matters.
constexpr Seconds kLongCall = 0.05;

constexpr double kLoserRatio = 1.25;
constexpr double kHopelessRatio = 2;
constexpr double kAgreement = 1.2;
// Losing the core for a time slice can make a shorter sample look hopeless.
constexpr Seconds kTrustedAlone = 0.01;

// Timing ends at any of these: so many samples, once they have taken so long.
struct Sufficient {
  size_t samples;
  Seconds elapsed;
};
constexpr Sufficient kSufficient[] = {{5, 0.01}, {3, 0.04}, {2, 0.5}, {1, 2}};

bool is_clear_loser(const std::vector<Seconds>& samples, Seconds best) {
  const auto [fastest, slowest] = std::ranges::minmax(samples);
  if (samples.size() == 1) return fastest > kHopelessRatio * best && fastest > kTrustedAlone;
  // Where two samples disagree, a third gives the median a majority.
  return fastest > kLoserRatio * best && (samples.size() > 2 || slowest < kAgreement * fastest);
}

bool needs_restoring(const Plan& plan) {
  return std::ranges::any_of(plan.buffers, [](const Buffer& buffer) { return buffer.initial.has_value(); });
}

Seconds time_sample(Device& device, const Plan& plan, int64_t calls, CacheMode cache, PhaseClock& clock) {
  const int64_t calls_at_once = cache == CacheMode::kCold || needs_restoring(plan) ? 1 : calls;
  Seconds total = 0;
  for (int64_t done = 0; done < calls; done += calls_at_once) {
    device.restore();
    if (cache == CacheMode::kCold) device.make_constants_cold();
    clock.begin(Phase::kCalling);
    total += device.time_calls(calls_at_once);
    clock.begin(Phase::kChecking);
  }
  return total / static_cast<double>(calls);
}

// Adds to the samples that there are, until they suffice.
void take_samples(Device& device, const TrialRequest& request, std::vector<Seconds>& samples,
                  PhaseClock& clock) {
  const Sampling& sampling = request.sampling;
  const Seconds start = monotonic_now() - (samples.empty() ? 0 : samples.front());
  const Seconds shortest = shortest_sample(device.target(), sampling.cache);
  const double most_calls = needs_restoring(request.plan) ? kMostRestoredCallsPerSample : kMostCallsPerSample;
  double calls = 1;
  do {
    const Seconds sample =
        time_sample(device, request.plan, static_cast<int64_t>(calls), sampling.cache, clock);
    if (sample * calls >= shortest || calls == most_calls) {
      samples.push_back(sample);
    } else {
      calls = std::min(std::ceil(1.25 * shortest / sample), most_calls);
    }
  } while (!has_enough_samples(samples, monotonic_now() - start, sampling));
}

// Loads the plan, and returns the time of its first call.
Seconds call_once(Device& device, const Plan& plan, PhaseClock& clock) {
  clock.begin(Phase::kAllocating);
  device.allocate(plan);
  device.poison();
  clock.begin(Phase::kSetup);
  device.run_setup();
  return time_sample(device, plan, 1, CacheMode::kWarm, clock);
}

// Both buffers stay in the plan, so that the device evicts neither. What is derived from a replacement gets a
// key of its own, and so is kept for later trials.
Plan stressed(Plan plan, const StressCall& stress) {
  validate(plan);
  std::vector<BufferKey> changes(plan.buffers.size());
  for (const auto& [input, replacement] : stress.substitutes) {
    if (std::min(input, replacement) < 0 || std::max(input, replacement) >= std::ssize(plan.buffers) ||
        plan.buffers[input].bytes != plan.buffers[replacement].bytes)
      throw InputError("malformed plan: stress call: no such buffer");
    std::swap(plan.buffers[input], plan.buffers[replacement]);
    changes[input] = hash_combine(plan.buffers[input].key, plan.buffers[replacement].key);
  }
  for (const Launch& launch : plan.setup) {
    BufferKey change = 0;
    for (const int32_t argument : launch.arguments) change += changes[argument];
    if (change == 0) continue;
    for (const int32_t written : launch.written)
      changes[written] = plan.buffers[written].key = hash_combine(plan.buffers[written].key, change);
  }
  plan.checks = stress.checks;
  return plan;
}

}  // namespace

Seconds shortest_sample(const Target& target, CacheMode cache) {
  const bool starts_idle = target.kind != TargetKind::kCpu && cache == CacheMode::kWarm;
  return starts_idle ? kShortestWarmGpuSample : kShortestSample;
}

bool has_enough_samples(const std::vector<Seconds>& samples, Seconds elapsed, const Sampling& sampling) {
  if (samples.empty()) return false;
  if (std::ssize(samples) >= sampling.most_samples) return true;
  if (sampling.best && is_clear_loser(samples, *sampling.best)) return true;
  return std::ranges::any_of(kSufficient, [&](const Sufficient& enough) {
    return samples.size() >= enough.samples && elapsed * sampling.haste >= enough.elapsed;
  });
}

std::variant<Done, Fault> run_trial(Device& device, const TrialRequest& request, PhaseClock& clock) {
  for (const StressCall& stress : request.stress) {
    call_once(device, stressed(request.plan, stress), clock);
    if (const std::optional<std::string> mistake = device.find_mistake())
      return Fault{FaultKind::kWrongAnswer, *mistake + ", on " + stress.what};
  }
  const Seconds first_call = call_once(device, request.plan, clock);
  if (std::optional<std::string> mistake = device.find_mistake()) {
    return Fault{FaultKind::kWrongAnswer, std::move(*mistake)};
  }
  std::vector<Seconds> samples;
  // A user's code may make a table or a plan in its first call.
  const bool may_start_slowly = std::ranges::any_of(request.plan.call, &Launch::is_library);
  if (request.sampling.most_samples > 0 && first_call * request.sampling.haste >= kLongCall &&
      !may_start_slowly)
    samples.push_back(first_call);
  if (request.sampling.most_samples > 0 && !has_enough_samples(samples, first_call, request.sampling)) {
    device.poison();  // or a kernel that works only once would pass on its first answer
    take_samples(device, request, samples, clock);
    if (const std::optional<std::string> mistake = device.find_mistake())
      return Fault{FaultKind::kWrongAnswer, "right at first, but after the timed calls " + *mistake};
  }
  return Done{std::move(samples), device.held_keys()};
}

}  // namespace autotune
