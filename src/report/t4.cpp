#include "report/t4.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>
#include <utility>

namespace autotune {
namespace {

constexpr const char* kOpening =
    R"({"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": [)";

const char* invalidity_of(ErrorNo error_no) {
  switch (error_no) {
    case ErrorNo::kNone: return "correct";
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

Json t4_result(const TrialRecord& trial, bool is_barred) {
  const ErrorNo error_no = is_barred && std::holds_alternative<Timing>(trial.outcome)
                               ? ErrorNo::kWrongAnswer
                               : error_no_of(trial.outcome);
  std::vector<double> runtimes;
  Json measurements = Json::array();
  if (const auto* timing = std::get_if<Timing>(&trial.outcome)) {
    for (const Seconds cost : timing->costs) runtimes.push_back(cost * 1e3);
    measurements.push_back(
        Json::object({{"name", "time"}, {"value", timing->seconds() * 1e3}, {"unit", "ms"}}));
  }
  // A log does not split the rest of a trial's time into compiling, checking and searching.
  const double overhead = std::max(trial.all_cost * 1e3 - std::reduce(runtimes.begin(), runtimes.end()), 0.0);
  Json result = Json::object({{"timestamp", timestamp_text(trial.timestamp)},
                              {"task", trial.name},
                              {"target", trial.target},
                              {"configuration", trial.config},
                              {"times", Json::object({{"framework", overhead}, {"runtimes", runtimes}})},
                              {"invalidity", invalidity_of(error_no)},
                              {"correctness", error_no == ErrorNo::kNone ? 1 : 0},
                              {"measurements", measurements},
                              {"objectives", Json::array({"time"})}});
  result.set("key", trial.task);
  if (trial.space_version != 0) result.set("space_version", trial.space_version);
  if (trial.count != 1) result.set("count", trial.count);
  if (trial.flops > 0) result.set("flops", trial.flops);
  if (trial.is_default) result.set("default", true);
  return result;
}

}  // namespace

void T4Results::add(const TrialRecord& trial) {
  const auto* failure = std::get_if<Failure>(&trial.outcome);
  if (failure != nullptr && failure->blame == Blame::kEnvironment) return;
  // Of a long log of TVM's, not every record has its knobs read.
  if (Config& config = trials_.emplace_back(trial).config; config.is_null()) config = Json::object();
}

std::string T4Results::text(const Logs& logs) const {
  const Standings& standings = logs.standings;
  std::string text = kOpening;
  const char* separator = "\n";
  for (const TrialRecord& trial : trials_) {
    const Standing* standing = standings.find(trial.task, trial.target);
    if (standing != nullptr && standings.is_superseded(*standing)) continue;
    const bool is_barred =
        standing != nullptr && (standing->is_disqualified(trial.config, trial.binary) || standing->dispute());
    Json result = t4_result(trial, is_barred);
    if (const ForeignTask* task = standing != nullptr ? logs.foreign(*standing) : nullptr;
        task != nullptr && task->is_from_tvm())
      result.set("template", task->template_name).set("operation", logs.operation_of(*standing));
    const Result* best = standing != nullptr ? standing->best() : nullptr;
    if (best != nullptr && best->config == trial.config && std::holds_alternative<Timing>(trial.outcome))
      result.set("winning_time", best->seconds() * 1e3);
    text.append(std::exchange(separator, ",\n")).append(result.dump());
  }
  return text + "\n]}\n";
}

// Kernel Tuner's own results do not break the line there.
const FileKind kT4File{
    "T4 file", [](const ExistingFile& file) { return file.head.starts_with(std::string(kOpening) + "\n"); }};

}  // namespace autotune
