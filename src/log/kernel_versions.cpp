#include "log/kernel_versions.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune {
namespace {

uint64_t hash_of_source(const Json& task) {
  const Json* options = task.find("options");
  uint64_t hash = hash_bytes(options != nullptr ? options->dump() : "[]");
  if (const Json* files = task.find("files"); files != nullptr && files->is_object()) {
    for (const auto& [name, text] : files->as_object()) hash = hash_combine(hash, hash_bytes(text.text()));
  }
  return hash;
}

}  // namespace

bool KernelVersions::Program::agrees_with(const Program& other) const {
  const auto has_changed = [&](const auto& file) {
    const auto twin = other.reads.find(file.first);
    return twin != other.reads.end() && twin->second != file.second;
  };
  return source == other.source &&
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
    program.source = hash_of_source(task);
    if (const auto version = run.versions.find(key); version != run.versions.end()) {
      program.compiler = version->second.compiler;
      program.reads.insert(version->second.reads.begin(), version->second.reads.end());
    }
    std::vector<std::string>& keys = families_[{program.family, run.target}].keys[name];
    std::erase(keys, key);
    keys.push_back(key);
    listed[program.family].insert(name);
  }
  for (auto& [name, names] : listed) {
    Family& family = families_.at({name, run.target});
    family.listed = std::move(names);
    judge_unlisted(family, run.target);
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
  if (program.reads.size() > known && family != families_.end()) judge_unlisted(family->second, trial.target);
}

void KernelVersions::judge_unlisted(const Family& family, const std::string& target) {
  const auto stays = [&](const std::string& key) {
    return std::ranges::all_of(family.listed, [&](const std::string& name) {
      return programs_.at(key).agrees_with(programs_.at(family.keys.at(name).back()));
    });
  };
  for (const auto& [name, keys] : family.keys) {
    if (family.listed.contains(name)) continue;
    const auto latest = std::find_if(keys.rbegin(), keys.rend(), stays);
    present_keys_[{name, target}] = latest != keys.rend() ? *latest : "";
  }
}

const std::string* KernelVersions::present_key(const std::string& name, const std::string& target) const {
  const auto found = present_keys_.find({name, target});
  return found != present_keys_.end() ? &found->second : nullptr;
}

}  // namespace autotune
