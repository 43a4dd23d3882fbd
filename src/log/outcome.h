// How a trial ended. A failure has no time, so it cannot be averaged or win.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/json.h"
#include "support/statistics.h"
#include "support/units.h"

namespace autotune {

// AutoTVM's numbers.
enum class ErrorNo : int {
  kNone = 0,
  kInstantiation = 1,
  kHostCompile = 2,
  kDeviceCompile = 3,
  kDeviceRun = 4,
  kWrongAnswer = 5,
  kBuildTimeout = 6,
  kRunTimeout = 7,
  kUnknown = 8,
  kUncoded = 9,  // a failure in one of TVM's formats that store no code; we never write it
};

// Such as "run time-out".
std::string_view name_of(ErrorNo error_no);

enum class Blame : uint8_t { kConfig, kEnvironment };

struct Failure {
  ErrorNo error_no = ErrorNo::kUnknown;
  Blame blame = Blame::kEnvironment;
  std::string message;
  // Of a wrong answer: how often the config was run, and how many of those runs were wrong. 0 if unknown.
  int32_t attempts = 0;
  int32_t wrong_attempts = 0;
  // Of a user's kernel with no reference: the answer only differs from another config's.
  bool against_config = false;
  std::optional<Json> agrees_with;  // the first config that gave this answer, maybe this one
};

// Only for a kernel whose output was checked.
struct Timing {
  std::vector<Seconds> costs;  // of one call, one per sample

  Seconds seconds() const { return median(costs); }
};

using Outcome = std::variant<Timing, Failure>;

ErrorNo error_no_of(const Outcome& outcome);

}  // namespace autotune
