#include "log/outcome.h"

#include <algorithm>
#include <cmath>

namespace autotune {
namespace {

double weighted_mean_of(const std::vector<SizeTime>& times, double SizeTime::* value) {
  double mean = 1;
  for (const SizeTime& time : times) mean *= std::pow(time.*value, time.weight);
  return mean;
}

}  // namespace

Seconds mean_seconds(const std::vector<SizeTime>& times) {
  return weighted_mean_of(times, &SizeTime::seconds);
}
double mean_flops(const std::vector<SizeTime>& times) { return weighted_mean_of(times, &SizeTime::flops); }

bool are_timed_alike(std::span<const SizeTime> a, std::span<const SizeTime> b) {
  constexpr double kRoundingInText = 1e-4;
  return std::ranges::equal(a, b, [](const SizeTime& one, const SizeTime& other) {
    return one.sizes == other.sizes && std::abs(one.weight - other.weight) < kRoundingInText;
  });
}

std::string_view name_of(ErrorNo error_no) {
  constexpr std::string_view kNames[] = {
      "no error",     "instantiation",  "host compile", "device compile", "device run time",
      "wrong answer", "build time-out", "run time-out", "unknown",        "no code"};
  return kNames[static_cast<int>(error_no)];
}

ErrorNo error_no_of(const Outcome& outcome) {
  const auto* failure = std::get_if<Failure>(&outcome);
  return failure != nullptr ? failure->error_no : ErrorNo::kNone;
}

}  // namespace autotune
