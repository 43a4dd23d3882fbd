// How a trial ended. A failure has no time, so it cannot be averaged or win.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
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

// Of a task whose sizes vary: the time of a call at these.
struct SizeTime {
  std::map<std::string, int64_t> sizes;
  int64_t work = 0;  // see work_of
  double flops = 0;
  double weight = 0;  // those of a task's timed sizes add up to 1
  Seconds seconds = 0;
};

// The weighted geometric means over some timed sizes.
Seconds mean_seconds(const std::vector<SizeTime>& times);
double mean_flops(const std::vector<SizeTime>& times);
// Whether the sizes and their weights are the same, without which two means cannot be compared.
bool are_timed_alike(std::span<const SizeTime> a, std::span<const SizeTime> b);

// Only for a kernel whose output was checked.
struct Timing {
  std::vector<Seconds> costs;  // of one call, one per sample. Where sizes vary, the one mean over `by_size`
  // The rest is for such tasks alone.
  std::vector<SizeTime> by_size;  // in order of work
  std::string packing;            // a hash of how it lays out the constants

  Seconds seconds() const { return median(costs); }
};

using Outcome = std::variant<Timing, Failure>;

ErrorNo error_no_of(const Outcome& outcome);

}  // namespace autotune
