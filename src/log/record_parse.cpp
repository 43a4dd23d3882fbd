// Lines to records. Fields that only describe may be absent, and unknown ones are ignored.
#include <fmt/core.h>

#include <functional>
#include <limits>

#include "log/record.h"
#include "support/error.h"

namespace autotune {
namespace {

template <typename Convert>
auto field(const Json& object, std::string_view key, Convert convert) {
  const Json& value = object.at(key);
  // Not within(), whose label would be made for every field of a million lines.
  try {
    return std::invoke(convert, value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("\"{}\": {}", key, error.what()), error.hint());
  }
}

template <typename Convert, typename T>
void read_if_present(const Json& object, std::string_view key, Convert convert, T& value) {
  const Json* found = object.find(key);
  if (found != nullptr && !found->is_null()) value = field(object, key, convert);
}

int64_t integer_between(const Json& json, int64_t least, int64_t most) {
  const int64_t value = json.as_int();
  if (value < least || value > most) {
    throw InputError(fmt::format("{} is not between {} and {}", value, least, most));
  }
  return value;
}

ErrorNo as_error_no(const Json& json) {
  return static_cast<ErrorNo>(integer_between(json, 0, static_cast<int>(ErrorNo::kUnknown)));
}

int as_small_count(const Json& json) {
  return static_cast<int>(integer_between(json, 0, std::numeric_limits<int>::max()));
}

int64_t as_count(const Json& json) { return integer_between(json, 1, std::numeric_limits<int64_t>::max()); }
Json as_object(const Json& json) { return json.as_object(); }
CacheMode as_cache_mode(const Json& json) { return cache_mode_named(json.as_string()); }

Blame as_blame(const Json& json) {
  if (json.as_string() == "config") return Blame::kConfig;
  if (json.as_string() == "environment") return Blame::kEnvironment;
  throw InputError(R"(expected "config" or "environment")");
}

Seconds as_time(const Json& json) {
  if (json.as_number() <= 0) throw InputError("a time must be above zero");
  return json.as_number();
}

std::vector<Seconds> as_costs(const Json& json) {
  std::vector<Seconds> costs;
  for (const Json& cost : json.as_array()) costs.push_back(as_time(cost));
  if (costs.empty()) throw InputError("a success needs at least one time");
  return costs;
}

std::map<std::string, int64_t> as_sizes(const Json& json) {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, size] : json.as_object()) sizes.emplace(name, size.as_int());
  return sizes;
}

std::vector<SizeTime> as_size_times(const Json& json) {
  std::vector<SizeTime> times;
  for (const Json& entry : json.as_array()) {
    times.push_back({field(entry, "sizes", as_sizes), field(entry, "work", as_count),
                     field(entry, "flops", &Json::as_number), field(entry, "weight", &Json::as_number),
                     field(entry, "seconds", as_time)});
  }
  return times;
}

Timing timing_in(const Json& entry) {
  Timing timing{field(entry, "costs", as_costs)};
  read_if_present(entry, "by_size", as_size_times, timing.by_size);
  if (timing.by_size.empty()) return timing;
  read_if_present(entry, "packing", &Json::as_string, timing.packing);
  return timing;
}

Outcome outcome_of(const Json& line) {
  Failure failure{.error_no = field(line, "error_no", as_error_no), .blame = Blame::kConfig};
  if (failure.error_no == ErrorNo::kNone) return timing_in(line);
  read_if_present(line, "blame", as_blame, failure.blame);
  read_if_present(line, "message", &Json::as_string, failure.message);
  read_if_present(line, "attempts", as_small_count, failure.attempts);
  read_if_present(line, "wrong_attempts", as_small_count, failure.wrong_attempts);
  read_if_present(line, "against_config", &Json::as_bool, failure.against_config);
  read_if_present(line, "agrees_with", as_object, failure.agrees_with);
  return failure;
}

std::vector<FinalRecord::Finalist> as_finalists(const Json& json) {
  std::vector<FinalRecord::Finalist> finalists;
  for (const Json& entry : json.as_array()) {
    finalists.push_back({field(entry, "config", as_object), timing_in(entry)});
    read_if_present(entry, "default", &Json::as_bool, finalists.back().is_default);
  }
  return finalists;
}

std::vector<Config> as_configs(const Json& json) {
  std::vector<Config> configs;
  for (const Json& entry : json.as_array()) configs.push_back(as_object(entry));
  return configs;
}

std::map<std::string, std::string> as_texts(const Json& json) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, text] : json.as_object()) texts.emplace(name, text.as_string());
  return texts;
}

std::map<std::string, KernelVersion> as_versions(const Json& json) {
  std::map<std::string, KernelVersion> versions;
  for (const auto& [key, entry] : json.as_object()) {
    KernelVersion version{field(entry, "definition", &Json::as_string),
                          field(entry, "compiler", &Json::as_string)};
    const Json& reads = entry.at("reads");
    const auto twin = reads.is_string() ? versions.find(reads.as_string()) : versions.end();
    version.reads = twin != versions.end() ? twin->second.reads : field(entry, "reads", as_texts);
    version.default_config = field(entry, "default", as_object);
    read_if_present(entry, "linkage", &Json::as_string, version.linkage);
    read_if_present(entry, "outside", as_configs, version.outside);
    versions.emplace(key, std::move(version));
  }
  return versions;
}

RunRecord run_from(const Json& line) {
  RunRecord run;
  run.target = field(line, "target", &Json::as_string);
  run.device = field(line, "device", target_from_json);
  run.cache = field(line, "cache", as_cache_mode);
  run.workload = field(line, "workload", as_object);
  run.options = field(line, "options", as_object);
  read_if_present(line, "timestamp", &Json::as_number, run.timestamp);
  read_if_present(line, "program_version", &Json::as_string, run.program_version);
  read_if_present(line, "kernels", as_texts, run.kernels);
  read_if_present(line, "versions", as_versions, run.versions);
  read_if_present(line, "architecture", &Json::as_string, run.architecture);
  read_if_present(line, "error", &Json::as_string, run.error);
  return run;
}

TrialRecord trial_from(const Json& line) {
  TrialRecord trial;
  trial.task = field(line, "task", &Json::as_string);
  trial.name = trial.task;
  trial.target = field(line, "target", &Json::as_string);
  trial.config = field(line, "config", as_object);
  trial.outcome = outcome_of(line);
  read_if_present(line, "name", &Json::as_string, trial.name);
  read_if_present(line, "all_cost", &Json::as_number, trial.all_cost);
  read_if_present(line, "timestamp", &Json::as_number, trial.timestamp);
  read_if_present(line, "count", as_count, trial.count);
  read_if_present(line, "flops", &Json::as_number, trial.flops);
  read_if_present(line, "space_version", as_small_count, trial.space_version);
  read_if_present(line, "cache", as_cache_mode, trial.cache);
  read_if_present(line, "default", &Json::as_bool, trial.is_default);
  read_if_present(line, "binary", &Json::as_string, trial.binary);
  read_if_present(line, "warning", &Json::as_string, trial.warning);
  read_if_present(line, "device", &Json::as_string, trial.device);
  read_if_present(line, "reads", as_texts, trial.reads);
  return trial;
}

FinalRecord final_from(const Json& line) {
  FinalRecord final;
  final.task = field(line, "task", &Json::as_string);
  final.target = field(line, "target", &Json::as_string);
  final.finalists = field(line, "finalists", as_finalists);
  read_if_present(line, "timestamp", &Json::as_number, final.timestamp);
  read_if_present(line, "name", &Json::as_string, final.name);
  read_if_present(line, "space_version", as_small_count, final.space_version);
  read_if_present(line, "failed", as_configs, final.failed);
  return final;
}

ModelRecord model_from(const Json& line) {
  ModelRecord model;
  model.target = field(line, "target", &Json::as_string);
  const Json choices = field(line, "choices", as_object);
  model.choices.insert(choices.as_object().begin(), choices.as_object().end());
  read_if_present(line, "name", &Json::as_string, model.name);
  read_if_present(line, "seconds", &Json::as_number, model.seconds);
  read_if_present(line, "untuned_seconds", &Json::as_number, model.untuned_seconds);
  read_if_present(line, "timestamp", &Json::as_number, model.timestamp);
  return model;
}

EndRecord end_from(const Json& line) {
  EndRecord end;
  read_if_present(line, "timestamp", &Json::as_number, end.timestamp);
  return end;
}

}  // namespace

std::optional<Record> record_from_json(const Json& json) {
  const std::string type = field(json, "type", &Json::as_string);
  if (type == "trial") return trial_from(json);
  if (type == "final") return final_from(json);
  if (type == "run") return run_from(json);
  if (type == "model") return model_from(json);
  if (type == "end") return end_from(json);
  return std::nullopt;
}

}  // namespace autotune
