// Records to lines. record_parse.cpp is the way back.
#include "log/record.h"

namespace autotune {
namespace {

// Every line starts alike, which is how a reader knows a torn one.
Json line_of_type(std::string_view type) { return Json::object({{"v", kLogVersion}, {"type", type}}); }

Json object_of(const std::map<std::string, std::string>& texts) {
  return Json::Object(texts.begin(), texts.end());
}

// A kernel's sizes read the same hundreds of headers, so the later ones name the first's key instead.
Json versions_of(const RunRecord& run) {
  Json::Object versions;
  std::map<FileHashes, std::string> first_reader;
  for (const auto& [key, version] : run.versions) {
    const auto [reader, is_first] = first_reader.emplace(version.reads, key);
    Json entry = Json::object({{"definition", version.definition},
                               {"compiler", version.compiler},
                               {"default", version.default_config},
                               {"reads", is_first ? object_of(version.reads) : Json(reader->second)}});
    if (!version.linkage.empty()) entry.set("linkage", version.linkage);
    if (!version.outside.empty()) entry.set("outside", version.outside);
    versions.emplace_back(key, std::move(entry));
  }
  return versions;
}

Json line_of(const RunRecord& run) {
  Json line = line_of_type("run");
  line.set("timestamp", run.timestamp).set("program_version", run.program_version);
  line.set("target", run.target).set("device", to_json(run.device)).set("cache", name_of(run.cache));
  if (!run.architecture.empty()) line.set("architecture", run.architecture);
  if (!run.error.empty()) line.set("error", run.error);
  if (!run.kernels.empty()) line.set("kernels", object_of(run.kernels));
  if (!run.versions.empty()) line.set("versions", versions_of(run));
  line.set("options", run.options.is_null() ? Json::object() : run.options);
  line.set("workload", run.workload.is_null() ? Json::object() : run.workload);
  return line;
}

void add_timing(Json& entry, const Timing& timing) {
  entry.set("costs", timing.costs);
  if (timing.by_size.empty()) return;
  Json times = Json::array();
  for (const SizeTime& time : timing.by_size) {
    times.push_back(Json::object({{"sizes", Json::Object(time.sizes.begin(), time.sizes.end())},
                                  {"work", time.work},
                                  {"flops", time.flops},
                                  {"weight", time.weight},
                                  {"seconds", time.seconds}}));
  }
  entry.set("by_size", std::move(times)).set("packing", timing.packing);
}

Json line_of(const TrialRecord& trial) {
  Json line = line_of_type("trial");
  line.set("task", trial.task).set("name", trial.name).set("target", trial.target);
  line.set("config", trial.config).set("error_no", static_cast<int>(error_no_of(trial.outcome)));
  if (const auto* failure = std::get_if<Failure>(&trial.outcome)) {
    line.set("costs", Json::array());
    line.set("blame", failure->blame == Blame::kConfig ? "config" : "environment");
    line.set("message", failure->message);
    if (failure->attempts > 0)
      line.set("attempts", failure->attempts).set("wrong_attempts", failure->wrong_attempts);
    if (failure->against_config) line.set("against_config", true);
    if (failure->agrees_with) line.set("agrees_with", *failure->agrees_with);
  } else {
    add_timing(line, std::get<Timing>(trial.outcome));
  }
  line.set("all_cost", trial.all_cost).set("timestamp", trial.timestamp);
  line.set("count", trial.count).set("flops", trial.flops).set("cache", name_of(trial.cache));
  if (trial.space_version != 0) line.set("space_version", trial.space_version);
  if (trial.is_default) line.set("default", true);
  if (!trial.binary.empty()) line.set("binary", trial.binary);
  if (!trial.warning.empty()) line.set("warning", trial.warning);
  if (!trial.device.empty()) line.set("device", trial.device);
  if (!trial.reads.empty()) line.set("reads", object_of(trial.reads));
  return line;
}

Json line_of(const FinalRecord& final) {
  Json finalists = Json::array();
  for (const FinalRecord::Finalist& finalist : final.finalists) {
    Json entry = Json::object({{"config", finalist.config}});
    add_timing(entry, finalist.timing);
    if (finalist.is_default) entry.set("default", true);
    finalists.push_back(std::move(entry));
  }
  Json line = line_of_type("final");
  line.set("task", final.task);
  if (!final.name.empty()) line.set("name", final.name);
  line.set("target", final.target).set("finalists", std::move(finalists)).set("timestamp", final.timestamp);
  if (!final.failed.empty()) line.set("failed", final.failed);
  if (final.space_version != 0) line.set("space_version", final.space_version);
  return line;
}

Json line_of(const ModelRecord& model) {
  Json line = line_of_type("model");
  line.set("name", model.name).set("target", model.target).set("seconds", model.seconds);
  line.set("untuned_seconds", model.untuned_seconds).set("timestamp", model.timestamp);
  return line.set("choices", Json::Object(model.choices.begin(), model.choices.end()));
}

Json line_of(const EndRecord& end) { return line_of_type("end").set("timestamp", end.timestamp); }

}  // namespace

std::string to_line(const Record& record) {
  return std::visit([](const auto& typed) { return line_of(typed).dump(); }, record);
}

}  // namespace autotune
