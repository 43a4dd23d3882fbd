#include "log/results/entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <limits>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace autotune::results {
namespace {

constexpr const char* kUnknownDevice = "unknown device";
constexpr double kMilliseconds = 1e3;  // in a second
// Before it had names for failures, Kernel Tuner gave them this time.
constexpr double kTimeOfFailure = 1e20;

struct FailureName {
  std::string_view invalidity;    // T4's
  std::string_view kernel_tuner;  // which stands in place of the time
  ErrorNo error_no;
  const char* message;
};

constexpr FailureName kFailureNames[] = {
    {"constraints", "InvalidConfig", ErrorNo::kInstantiation, "the config breaks a constraint"},
    {"compile", "CompilationFailedConfig", ErrorNo::kDeviceCompile, "the config did not compile"},
    {"runtime", "RuntimeFailedConfig", ErrorNo::kDeviceRun, "the config failed to run"},
    {"correctness", "", ErrorNo::kWrongAnswer, "the output was wrong"},
    {"timeout", "", ErrorNo::kRunTimeout, "the config timed out"}};

std::optional<Failure> failure_named(const Json& word) {
  if (!word.is_string() || word.as_string().empty()) return std::nullopt;
  for (const FailureName& name : kFailureNames) {
    if (word.as_string() == name.invalidity || word.as_string() == name.kernel_tuner)
      return Failure{name.error_no, Blame::kConfig, name.message};
  }
  return std::nullopt;
}

// Null if it is absent.
const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  const Json* found = object.find(key);
  return found != nullptr ? *found : absent;
}

std::string text_or(const Json& value, const std::string& otherwise) {
  return value.is_string() && !value.as_string().empty() ? value.as_string() : otherwise;
}

double amount_in(const Json& value) { return value.is_number() ? std::max(value.as_number(), 0.0) : 0; }

double sum_of(const Json& object, std::initializer_list<std::string_view> keys) {
  double sum = 0;
  for (const std::string_view key : keys) sum += amount_in(member(object, key));
  return sum;
}

double sum_of(const Json& list) {
  double sum = 0;
  for (size_t i = 0; list.is_array() && i < list.as_array().size(); ++i) sum += amount_in(list.as_array()[i]);
  return sum;
}

// So many make a second. The benchmark hub writes "miliseconds".
double per_second(const Json& unit, double otherwise) {
  std::string name = lower_case(text_or(unit, ""));
  if (name.empty()) return otherwise;
  if (name.size() > 3 && name.ends_with('s')) name.pop_back();
  if (is_among(name, {"s", "sec", "second"})) return 1;
  if (is_among(name, {"ms", "millisecond", "milisecond"})) return kMilliseconds;
  if (is_among(name, {"us", "µs", "μs", "microsecond"})) return 1e6;
  if (is_among(name, {"ns", "nanosecond"})) return 1e9;
  throw InputError(fmt::format("\"{}\" is no unit of time", printable(unit.as_string())));
}

// With no `time`, the mean of the `repeats`.
Outcome outcome_of_time(const Json& time, const Json& repeats, double units) {
  if (std::optional<Failure> failure = failure_named(time)) return std::move(*failure);
  double amount = amount_in(time);
  if (time.is_null() && repeats.is_array() && !repeats.as_array().empty())
    amount = sum_of(repeats) / static_cast<double>(repeats.as_array().size());
  if (amount / units > 0 && amount < kTimeOfFailure) return Timing{{amount / units}};
  return Failure{ErrorNo::kUncoded, Blame::kConfig, "the result has no valid time"};
}

// As "2023-12-22 09:54:05.502007+00:00". The tools write UTC.
Seconds unix_time_of(const Json& timestamp) {
  std::string text = text_or(timestamp, "");
  std::ranges::replace(text, 'T', ' ');
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  if (rest == nullptr) return 0;
  const std::string_view tail = rest;
  const std::optional<double> fraction =
      parse_number<double>(tail.substr(0, tail.find_first_not_of(".0123456789")));
  return static_cast<Seconds>(timegm(&parts)) + fraction.value_or(0);
}

// KTT writes every value as a string.
Config with_numbers(Config config) {
  const auto is_text = [](const auto& knob) { return knob.second.is_string(); };
  if (!std::ranges::all_of(config.as_object(), is_text)) return config;
  Json::Object knobs = config.as_object();
  for (auto& [name, value] : knobs) {
    if (const std::optional<int64_t> whole = parse_number<int64_t>(value.as_string())) {
      value = *whole;
    } else if (const auto number = parse_number<double>(value.as_string());
               number && std::isfinite(*number)) {
      value = *number;
    }
  }
  return knobs;
}

Outcome outcome_of_t4(const Json& result, double units) {
  const Json& invalidity = member(result, "invalidity");
  if (std::optional<Failure> failure = failure_named(invalidity)) return std::move(*failure);
  if (!invalidity.is_null() && invalidity != Json("correct"))
    return Failure{ErrorNo::kUncoded, Blame::kConfig, "its invalidity is " + invalidity.dump()};
  // Tools differ in what "correctness" means, so it counts only where nothing else says.
  if (invalidity.is_null() && member(result, "correctness") == Json(0))
    return failure_named("correctness").value();
  const Json& repeats = member(member(result, "times"), "runtimes");
  if (const Json& measurements = member(result, "measurements"); measurements.is_array()) {
    for (const Json& each : measurements.as_array()) {
      if (member(each, "name") == Json("time") && !member(each, "value").is_array())
        return outcome_of_time(member(each, "value"), repeats, per_second(member(each, "unit"), units));
    }
  }
  return outcome_of_time({}, repeats, units);
}

// Those that `analyze --t4` adds.
void read_our_fields(const Json& result, TrialRecord& trial) {
  const auto whole = [&](std::string_view key, int64_t least) {
    const Json& value = member(result, key);
    return value.is_int() ? std::clamp<int64_t>(value.as_int(), least, std::numeric_limits<int>::max())
                          : least;
  };
  trial.name = text_or(result.at("task"), trial.name);
  trial.task = text_or(member(result, "key"), to_hex(hash_bytes("T4 " + trial.name)));
  trial.count = whole("count", 1);
  trial.space_version = static_cast<int>(whole("space_version", 0));
  trial.flops = amount_in(member(result, "flops"));
  trial.is_default = member(result, "default") == Json(true);
}

std::vector<std::string> knob_names(const Json& members) {
  std::vector<std::string> names;
  if (const Json* keys = members.find("tune_params_keys")) {
    for (const Json& key : keys->as_array()) names.push_back(key.as_string());
  } else {
    for (const auto& [name, values] : members.at("tune_params").as_object()) names.push_back(name);
  }
  return names;
}

// As "[4096,512]". An extent may be a formula of the knobs.
std::string problem_size_suffix(const Json& size) {
  if (size.is_null()) return "";
  std::vector<std::string> extents;
  for (const Json& extent : size.is_array() ? size.as_array() : Json::Array(1, size))
    extents.push_back(extent.text());
  return "[" + joined(extents, ",") + "]";
}

}  // namespace

TrialRecord from_t4(const Json& result, const Header& header) {
  const Json& metadata = member(header.members, "metadata");
  const double units = per_second(member(metadata, "timeunit"), kMilliseconds);
  const Json& configuration = result.at("configuration");
  TrialRecord trial{
      .task = header.key,
      .name = header.name,
      .target = text_or(member(result, "target"), text_or(member(metadata, "device"), kUnknownDevice)),
      .config = within("\"configuration\"", [&] { return Json(configuration.as_object()); }),
      .outcome = outcome_of_t4(result, units),
      .timestamp = unix_time_of(member(result, "timestamp"))};
  const Json& times = member(result, "times");
  const double running = std::max(amount_in(member(times, "benchmark")), sum_of(member(times, "runtimes")));
  trial.all_cost = (running + sum_of(times, {"compilation", "compilation_time", "framework",
                                             "search_algorithm", "validation"})) /
                   units;
  if (result.find("task") != nullptr) {
    read_our_fields(result, trial);
  } else {
    trial.config = with_numbers(std::move(trial.config));
  }
  return trial;
}

std::optional<FinalRecord> final_in_t4(const Json& result, const TrialRecord& trial) {
  const Seconds seconds = amount_in(member(result, "winning_time")) / kMilliseconds;
  if (seconds == 0 || !std::holds_alternative<Timing>(trial.outcome)) return std::nullopt;
  return FinalRecord{.task = trial.task,
                     .target = trial.target,
                     .finalists = {{trial.config, Timing{{seconds}}, trial.is_default}},
                     .space_version = trial.space_version};
}

TrialRecord from_cache(const Json& entry, const Header& header) {
  const std::string name = text_or(member(header.members, "kernel_name"), header.name) +
                           problem_size_suffix(member(header.members, "problem_size"));
  Json::Object knobs;
  for (const std::string& knob : knob_names(header.members)) knobs.emplace_back(knob, entry.at(knob));
  TrialRecord trial{.task = to_hex(hash_bytes(name)),
                    .name = name,
                    .target = text_or(member(header.members, "device_name"), kUnknownDevice),
                    .config = std::move(knobs),
                    .outcome = outcome_of_time(member(entry, "time"), member(entry, "times"), kMilliseconds),
                    .all_cost = sum_of(entry, {"compile_time", "verification_time", "benchmark_time",
                                               "strategy_time", "framework_time"}) /
                                kMilliseconds,
                    .timestamp = unix_time_of(member(entry, "timestamp"))};
  // A failure stands in place of the objective, which need not be the time.
  for (const auto& [key, value] : entry.as_object()) {
    std::optional<Failure> failure = failure_named(value);
    if (failure && value.as_string().ends_with("Config")) trial.outcome = std::move(*failure);
  }
  return trial;
}

}  // namespace autotune::results
