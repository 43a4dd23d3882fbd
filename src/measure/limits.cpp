#include "measure/limits.h"

#include <fmt/core.h>

#include <algorithm>

namespace autotune {
namespace {

constexpr Seconds kFirstBuildLimit = 120;
constexpr Seconds kLeastBuildLimit = 20;
constexpr double kBuildMultiple = 50;

constexpr Seconds kLeastFirstCallLimit = 30;
constexpr double kSlowestFlops = 20e6;  // an emulated core
constexpr Seconds kLeastCallLimit = 5;
constexpr double kCallMultiple = 100;

constexpr int64_t kLeastMemoryLimit = 1 << 30;
constexpr int64_t kThreadStackBytes = 16 << 20;  // one of ours and one of the kernel's
constexpr int64_t kCopiesOfArguments = 3;        // itself, its initial contents and its reference

constexpr double kFastestClock = 6e9;
constexpr double kMostFlopsPerLaneAndCycle = 8;  // four fused multiply-adds
constexpr double kMostFlopsPerGpuUnit = 2e12;    // 256 fused multiply-adds at about 4 GHz
constexpr double kMostSavedByAlgorithm = 6;      // Winograd

}  // namespace

Seconds build_limit(std::optional<Seconds> default_build) {
  return default_build ? std::max(kLeastBuildLimit, kBuildMultiple * *default_build) : kFirstBuildLimit;
}

Seconds call_limit(std::optional<Seconds> default_call, double flops) {
  if (!default_call) return kLeastFirstCallLimit + flops / kSlowestFlops;
  return std::max(kLeastCallLimit, kCallMultiple * *default_call);
}

Seconds reference_limit(std::optional<Seconds> run_timeout, double flops) {
  return run_timeout ? std::max(*run_timeout, kLeastCallLimit) : call_limit(std::nullopt, flops);
}

int64_t memory_limit(const Plan& plan, const Target& target) {
  int64_t argument_bytes = 0;
  for (const Buffer& buffer : plan.buffers) argument_bytes += buffer.bytes;
  const int64_t ours = kCopiesOfArguments * argument_bytes + kThreadStackBytes * target.threads;
  return ours + std::min(kLeastMemoryLimit + 2 * argument_bytes, target.memory_bytes / 2);
}

Seconds typical_build(const Target& target) {
  switch (target.kind) {
    case TargetKind::kCpu: return 0.02;
    case TargetKind::kCuda: return 0.1;  // a third of a second, on several builders at once
    case TargetKind::kOpenCl: break;
  }
  return 0.7;
}

std::string implausibility(Seconds call, double flops, const Target& target) {
  const double peak = target.kind == TargetKind::kCpu
                          ? kFastestClock * kMostFlopsPerLaneAndCycle * target.float_lanes() * target.threads
                          : kMostFlopsPerGpuUnit * target.gpu.units;
  if (flops <= kMostSavedByAlgorithm * peak * call) return {};
  return fmt::format("{} a call would be {} GFLOP/s, more than this chip can do; distrust the clock",
                     format_seconds(call), format_number(flops / call / 1e9));
}

}  // namespace autotune
