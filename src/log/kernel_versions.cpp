#include "log/kernel_versions.h"

#include <algorithm>

#include "support/hash.h"
#include "support/text.h"

namespace autotune {
namespace {

// Less the places of its files, which follow the project and, for data, the size.
Json without_places(const Json& part) {
  if (!part.is_object() && !part.is_array()) return part;
  Json kept = Json::array();
  if (part.is_array()) {
    for (const Json& each : part.as_array()) kept.push_back(without_places(each));
    return kept;
  }
  for (const auto& [key, value] : part.as_object()) {
    if (key == "files" && value.is_object()) {
      for (const auto& file : value.as_object()) kept.push_back(file.second);
    } else {
      kept.push_back(key);
      if (!is_among(key, {"source", "file", "expected"})) kept.push_back(without_places(value));
    }
  }
  return kept;
}

// The knobs' values and the constraints may differ from size to size, and leave each winner as right as it
// was.
uint64_t hash_of_definition(Json task) {
  if (const Json* knobs = task.find("knobs"); knobs != nullptr && knobs->is_object()) {
    Json names = Json::array();
    for (const auto& knob : knobs->as_object()) names.push_back(knob.first);
    task.set("knobs", std::move(names));
  }
  for (const char* key : {"name", "count", "sizes", "flops", "extents", "constraints", "default", "folder"})
    task.erase(key);
  return hash_bytes(without_places(task).dump());
}

}  // namespace

bool KernelVersions::Program::agrees_with(const Program& other) const {
  const auto has_changed = [&](const auto& file) {
    const auto twin = other.reads.find(file.first);
    return twin != other.reads.end() && twin->second != file.second;
  };
  return definition == other.definition &&
         (compiler.empty() || other.compiler.empty() || compiler == other.compiler) &&
         std::ranges::none_of(reads, has_changed);
}

void KernelVersions::add(const RunRecord& run) {
  for (const auto& [name, key] : run.kernels) present_keys_[{name, run.target}] = key;
  const Json* tasks = run.workload.find("tasks");
  if (tasks == nullptr || !tasks->is_array()) return;
  std::map<std::string, std::set<std::string>> listed;  // by family
  for (const Json& task : tasks->as_array()) {
    const Json* given = task.find("name");
    const auto kernel = given != nullptr ? run.kernels.find(given->text()) : run.kernels.end();
    if (kernel == run.kernels.end()) continue;
    const auto& [name, key] = *kernel;
    Program& program = programs_[key];
    program.family = task.find("sizes") != nullptr ? name.substr(0, name.rfind('[')) : name;
    program.definition = hash_of_definition(task);
    if (const auto version = run.versions.find(key); version != run.versions.end()) {
      program.compiler = version->second.compiler;
      program.reads.insert(version->second.reads.begin(), version->second.reads.end());
    }
    families_[{program.family, run.target}].keys[name].emplace(run.timestamp, key);
    listed[program.family].insert(name);
  }
  for (auto& [name, names] : listed) {
    Family& family = families_.at({name, run.target});
    if (run.timestamp >= family.began) {
      family.listed = std::move(names);
      family.began = run.timestamp;
    }
    judge(family, run.target);
  }
}

// Some files are read by only some configs.
void KernelVersions::add(const TrialRecord& trial) {
  const auto found = trial.reads.empty() ? programs_.end() : programs_.find(trial.task);
  if (found == programs_.end()) return;
  Program& program = found->second;
  const size_t known = program.reads.size();
  program.reads.insert(trial.reads.begin(), trial.reads.end());
  const auto family = families_.find({program.family, trial.target});
  if (program.reads.size() > known && family != families_.end()) judge(family->second, trial.target);
}

void KernelVersions::judge(const Family& family, const std::string& target) {
  const auto stays = [&](const auto& version) {
    return std::ranges::all_of(family.listed, [&](const std::string& name) {
      return programs_.at(version.second).agrees_with(programs_.at(family.keys.at(name).rbegin()->second));
    });
  };
  for (const auto& [name, keys] : family.keys) {
    const auto latest =
        family.listed.contains(name) ? keys.rbegin() : std::find_if(keys.rbegin(), keys.rend(), stays);
    present_keys_[{name, target}] = latest != keys.rend() ? latest->second : "";
  }
}

const std::string* KernelVersions::present_key(const std::string& name, const std::string& target) const {
  const auto found = present_keys_.find({name, target});
  return found != present_keys_.end() ? &found->second : nullptr;
}

}  // namespace autotune
