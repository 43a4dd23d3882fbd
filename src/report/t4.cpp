#include "report/t4.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

namespace autotune {
namespace {

constexpr const char* kOpening =
    R"({"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": [)";

const char* invalidity_of(ErrorNo error_no) {
  switch (error_no) {
    case ErrorNo::kInstantiation: return "constraints";
    case ErrorNo::kHostCompile:
    case ErrorNo::kDeviceCompile: return "compile";
    case ErrorNo::kWrongAnswer: return "correctness";
    case ErrorNo::kBuildTimeout:
    case ErrorNo::kRunTimeout: return "timeout";
    default: return "runtime";
  }
}

std::string timestamp_text(Seconds unix_time) {
  unix_time = std::clamp(unix_time, 0.0, 1e11);
  const auto whole = static_cast<std::time_t>(unix_time);
  std::tm parts{};
  char date[32];
  std::strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", gmtime_r(&whole, &parts));
  return fmt::format("{}.{:06}+00:00", date, static_cast<int>(std::fmod(unix_time, 1.0) * 1e6));
}

}  // namespace

void T4Results::add(const TrialRecord& trial) {
  const auto* failure = std::get_if<Failure>(&trial.outcome);
  if (failure != nullptr && failure->blame == Blame::kEnvironment) return;
  std::vector<double> runtimes;
  Json measurements = Json::array();
  if (const auto* timing = std::get_if<Timing>(&trial.outcome)) {
    for (const Seconds cost : timing->costs) runtimes.push_back(cost * 1e3);
    measurements.push_back(
        Json::object({{"name", "time"}, {"value", timing->seconds() * 1e3}, {"unit", "ms"}}));
  }
  // A log does not split the rest of a trial's time into compiling, checking and searching.
  const double overhead = std::max(trial.all_cost * 1e3 - std::reduce(runtimes.begin(), runtimes.end()), 0.0);
  const Json result =
      Json::object({{"timestamp", timestamp_text(trial.timestamp)},
                    {"task", trial.name},
                    {"target", trial.target},
                    {"configuration", trial.config},
                    {"times", Json::object({{"framework", overhead}, {"runtimes", runtimes}})},
                    {"invalidity", failure != nullptr ? invalidity_of(failure->error_no) : "correct"},
                    {"correctness", failure != nullptr ? 0 : 1},
                    {"measurements", measurements},
                    {"objectives", Json::array({"time"})}});
  results_ += (results_.empty() ? "\n" : ",\n") + result.dump();
}

std::string T4Results::text() const { return kOpening + results_ + "\n]}\n"; }

// Kernel Tuner's own results do not break the line there.
const FileKind kT4File{
    "T4 file", [](const ExistingFile& file) { return file.head.starts_with(std::string(kOpening) + "\n"); }};

}  // namespace autotune
