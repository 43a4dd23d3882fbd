#include "workload/kernel_history.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/hash.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"

namespace autotune {
namespace {

constexpr const char* kSpaceFields[] = {"knobs", "constraints", "default"};

// Today's kernel with an earlier space. If nothing else has changed, it has the earlier definition's key.
std::optional<Task> with_space(const Task& task, const Json& spelling) {
  Json definition = task.definition;
  for (const char* field : kSpaceFields) {
    definition.erase(field);
    if (const Json* value = spelling.find(field)) definition.set(field, *value);
  }
  try {
    return make_task(definition);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// 2 and 2.0 are one value of a config, and two macros.
bool has_same_macros(const Space& before, const Space& now) {
  if (before.knobs().size() != now.knobs().size()) return false;
  return std::ranges::all_of(before.knobs(), [&](const Knob& knob) {
    const auto twin = std::ranges::find(now.knobs(), knob.name, &Knob::name);
    if (twin == now.knobs().end()) return false;
    return std::ranges::all_of(knob.values, [&](const Json& value) {
      const size_t at = position_among(twin->values, value);
      return at == twin->values.size() || twin->values[at] != value ||
             macros_of(Json::object({{"K", twin->values[at]}})) == macros_of(Json::object({{"K", value}}));
    });
  });
}

bool names_reference(const Json& spelling) {
  const auto has_expected = [](const Json& argument) {
    return argument.find("expected") != nullptr || argument.find("expected_value") != nullptr;
  };
  const Json* arguments = spelling.find("arguments");
  return spelling.find("reference") != nullptr || (arguments != nullptr && arguments->is_array() &&
                                                   std::ranges::any_of(arguments->as_array(), has_expected));
}

}  // namespace

void KernelHistory::add(const Record& record) {
  if (const auto* run = std::get_if<RunRecord>(&record)) add_run(*run);
  if (const auto* final = std::get_if<FinalRecord>(&record);
      final != nullptr && versions_.contains(final->task)) {
    Version& version = versions_.at(final->task);
    version.is_unverified &= version.logged.compiler.empty();
  }
  const auto* trial = std::get_if<TrialRecord>(&record);
  const auto found = trial != nullptr ? versions_.find(trial->task) : versions_.end();
  if (found == versions_.end()) return;
  Version& version = found->second;
  const std::string config = key_of(trial->config);
  version.tried.emplace(config, trial->config);
  version.is_unverified |= version.logged.compiler.empty();
  if (error_no_of(trial->outcome) == ErrorNo::kNone) version.right.insert(config);
  if (error_no_of(trial->outcome) == ErrorNo::kWrongAnswer) version.wrong.insert(config);
  version.reads.insert(trial->reads.begin(), trial->reads.end());
}

void KernelHistory::add_run(const RunRecord& run) {
  ++runs_;
  last_began_ = std::max(last_began_, run.timestamp);
  const Json* tasks = run.workload.find("tasks");
  if (run.kernels.empty() || tasks == nullptr || !tasks->is_array()) return;
  for (const Json& spelling : tasks->as_array()) {
    const Json* name = spelling.find("name");
    const auto key = name != nullptr ? run.kernels.find(name->text()) : run.kernels.end();
    if (key == run.kernels.end()) continue;
    const auto [entry, is_first] = versions_.try_emplace(key->second);
    Version& version = entry->second;
    if (is_first) {
      const Json* cc = run.options.find("cc");
      version.cc = cc != nullptr ? cc->text() : "";
      version.began = run.timestamp;
      version.has_reference = names_reference(spelling);
    }
    version.name = key->first;
    version.spelling = Json::object();
    for (const char* field : kSpaceFields) {
      if (const Json* value = spelling.find(field)) version.spelling.set(field, *value);
    }
    const auto logged = run.versions.find(key->second);
    version.logged = logged != run.versions.end() ? logged->second : KernelVersion{.definition = key->second};
    version.reads.insert(version.logged.reads.begin(), version.logged.reads.end());
    version.targets.insert(run.target);
    version.last_run = std::max(version.last_run, {run.timestamp, runs_});
    for (const std::string& label : {version.name, version.logged.definition})
      keys_under_[label].insert(key->second);
  }
}

std::map<std::string, KernelPlace> KernelHistory::place(const std::vector<Task>& tasks,
                                                        const std::string& target,
                                                        const std::map<std::string, DefaultBuild>& builds) {
  std::map<std::string, KernelPlace> places;
  std::set<std::string> taken;
  for (const Task& task : tasks) {
    if (!task.kernel) continue;
    const auto build = builds.find(task.name);
    KernelPlace found = place_one(task, target, build != builds.end() ? &build->second : nullptr, taken);
    taken.insert(found.key);
    places.emplace(task.name, std::move(found));
  }
  return places;
}

bool KernelHistory::has_suspect_default(const std::string& key) const {
  const auto found = versions_.find(key);
  return found != versions_.end() && found->second.logged.compiler.empty() && found->second.is_contradicted();
}

// The likeliest first.
std::vector<std::string> KernelHistory::candidates_for(const Task& task, const std::string& target) const {
  std::set<std::string> all;
  for (const std::string& label : {task.name, task.key}) {
    if (const auto found = keys_under_.find(label); found != keys_under_.end())
      all.insert(found->second.begin(), found->second.end());
  }
  std::vector<std::string> keys(all.begin(), all.end());
  std::ranges::sort(keys, std::greater(), [&](const std::string& key) {
    const Version& version = versions_.at(key);
    return std::tuple(!version.tried.empty(), version.targets.contains(target), version.last_run);
  });
  return keys;
}

KernelPlace KernelHistory::place_one(const Task& task, const std::string& target, const DefaultBuild* build,
                                     const std::set<std::string>& taken) {
  const UserKernel& kernel = *task.kernel;
  KernelPlace place{.version = {.definition = task.key, .default_config = default_config_of(kernel)}};
  KernelVersion& today = place.version;
  if (build != nullptr) {
    today.compiler = build->compiler;
    today.reads = files_.hashes_of(kernel, build->reads);
    today.linkage = build->linkage;
  }
  for (const std::string& key : candidates_for(task, target)) {
    if (taken.contains(key)) continue;
    const Version& version = versions_.at(key);
    std::optional<std::string> change = change_of_definition(task, version);
    if (!change && build != nullptr) change = change_of_build(task, version, *build, today);
    if (!change) {
      const FileHashes checked = build != nullptr ? version.reads : users_own(kernel, version.reads);
      if (const auto path = files_.first_changed(kernel, checked)) change = *path + " has changed";
    }
    if (change) {
      if (place.change.empty() && version.targets.contains(target) && !version.tried.empty())
        place.change = *change;
      continue;
    }
    if (today.compiler.empty()) {
      today.compiler = version.logged.compiler;
      today.reads = version.logged.reads;
      today.linkage = version.logged.linkage;
    }
    for (const auto& [text, config] : version.tried) {
      if (!kernel.space->point_of(config)) today.outside.push_back(config);
    }
    return {.key = key, .version = std::move(today), .is_unverified = version.is_unverified};
  }
  place.key = new_key(today, taken);
  return place;
}

std::optional<std::string> KernelHistory::change_of_definition(const Task& task, const Version& version) {
  const std::optional<Task> before = with_space(task, version.spelling);
  if (!before || before->key != version.logged.definition)
    return "its source, its data or its definition has changed";
  if (!has_same_macros(*before->kernel->space, *task.kernel->space))
    return "its knobs have other names, or a value has become a float or a whole number";
  // What was right or wrong beside one default says nothing beside another, unless the two agree.
  const Config today = default_config_of(*task.kernel);
  if (lacks_reference(*task.kernel) && !version.wrong.empty() &&
      today != default_config_of(*before->kernel) && !version.right.contains(key_of(today)))
    return "its outputs were compared with those of another default";
  return std::nullopt;
}

std::optional<std::string> KernelHistory::change_of_build(const Task& task, const Version& version,
                                                          const DefaultBuild& build,
                                                          const KernelVersion& today) {
  const UserKernel& kernel = *task.kernel;
  if (!version.logged.compiler.empty() && !today.compiler.empty()) {
    if (version.logged.compiler != today.compiler)
      return fmt::format("it was compiled by {}, and now is by {}", version.logged.compiler, today.compiler);
    // Another default may include other files.
    if (version.logged.default_config != today.default_config) return std::nullopt;
    for (const FileHashes& files : {users_own(kernel, today.reads), today.reads}) {
      for (const auto& [path, hash] : files) {
        if (!version.reads.contains(path)) return "its build now reads " + path;
      }
    }
    for (const auto& [path, hash] : version.logged.reads) {
      if (!today.reads.contains(path)) return "its build no longer reads " + path;
    }
    return std::nullopt;
  }
  if (version.cc != build.cc) return "it was compiled with another --cc";
  if (!version.logged.compiler.empty()) return std::nullopt;
  // The log names no compiler and no files, as one of version 0.1.0 does not.
  if (const auto path = first_written_since(kernel, users_own(kernel, today.reads), version.began))
    return *path + " is newer than its records";
  const auto is_cold = [](const std::string& target) { return target.ends_with("/cold"); };
  if (runs_on_cpu(kernel.language) && std::ranges::any_of(version.targets, is_cold))
    return "its cold times were taken with warm caches";
  if (version.right.empty()) return "all its trials failed, with a compiler that the log does not name";
  if (version.is_contradicted()) return "most of its configs contradict its default";
  return std::nullopt;
}

std::string KernelHistory::new_key(const KernelVersion& today, const std::set<std::string>& taken) const {
  // Trials whose run line was cut away may have the definition's own key.
  if (today.compiler.empty() && !versions_.contains(today.definition)) return today.definition;
  uint64_t hash = hash_bytes(today.definition + today.compiler);
  for (const auto& [path, contents] : today.reads) hash = hash_combine(hash, hash_bytes(contents));
  // A file that only some configs read may be all that has changed.
  while (versions_.contains(to_hex(hash)) || taken.contains(to_hex(hash))) hash = hash_combine(hash, 0);
  return to_hex(hash);
}

}  // namespace autotune
