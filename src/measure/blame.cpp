#include "measure/blame.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr size_t kMostAttempts = 4;

}  // namespace

Failure suspicion_from(const Fault& fault) {
  switch (fault.kind) {
    case FaultKind::kUnlaunchable: return {ErrorNo::kInstantiation, Blame::kConfig, fault.message};
    case FaultKind::kCompilerRefused:
    case FaultKind::kCompilerCrashed: return {ErrorNo::kDeviceCompile, Blame::kConfig, fault.message};
    case FaultKind::kCompilerTimedOut: return {ErrorNo::kBuildTimeout, Blame::kConfig, fault.message};
    case FaultKind::kWrongAnswer: return {ErrorNo::kWrongAnswer, Blame::kConfig, fault.message};
    case FaultKind::kStrayed:
    case FaultKind::kCrashed: return {ErrorNo::kDeviceRun, Blame::kConfig, fault.message};
    case FaultKind::kTimedOut: return {ErrorNo::kRunTimeout, Blame::kConfig, fault.message};
    case FaultKind::kStalled: return {ErrorNo::kRunTimeout, Blame::kEnvironment, fault.message};
    case FaultKind::kLacksHeader: return {ErrorNo::kDeviceCompile, Blame::kEnvironment, fault.message};
    case FaultKind::kLacksLibrary:
    case FaultKind::kLost:
    case FaultKind::kRefused: return {ErrorNo::kDeviceRun, Blame::kEnvironment, fault.message};
    case FaultKind::kBadRequest: break;
  }
  return {ErrorNo::kUnknown, Blame::kEnvironment, fault.message};
}

std::optional<Failure> Evidence::add(Failure suspicion) {
  const auto is_same_harm = [&](const Failure& earlier) {
    return earlier.blame == Blame::kConfig && earlier.error_no == suspicion.error_no;
  };
  if (suspicion.blame == Blame::kConfig && std::ranges::any_of(attempts_, is_same_harm)) return suspicion;
  attempts_.push_back(suspicion);
  if (attempts_.size() < kMostAttempts) return std::nullopt;
  suspicion.blame = Blame::kEnvironment;
  return suspicion;
}

}  // namespace autotune
