#include "export/logged_kernels.h"

#include <algorithm>
#include <ranges>

#include "export/project_files.h"
#include "measure/c_compiler.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

// An application needs no test data and no reference, and their files may be gone.
Json without_checks(Json spelling) {
  for (const char* key : {"reference", "extents", "check"}) spelling.erase(key);
  const Json* given = spelling.find("arguments");
  if (given == nullptr || !given->is_array()) return spelling;
  Json arguments = Json::array();
  for (Json argument : given->as_array()) {
    if (argument.find("expected") != nullptr) argument.erase("expected");
    if (argument.find("file") != nullptr) argument.set("value", 0).erase("file");
    arguments.push_back(std::move(argument));
  }
  return spelling.set("arguments", std::move(arguments));
}

// An older log does not say. Its CPU got -march=native unless it was a remote one.
std::string architecture_of(const RunRecord& run) {
  if (!run.architecture.empty()) return run.architecture;
  return run.options.find("devices") != nullptr ? architecture_flag({.isa = run.device.isa})
                                                : "-march=native";
}

// The log does not hold what they said.
void refuse_response_files(const std::vector<std::string>& options) {
  for (const std::string& option : options) {
    if (option.starts_with('@') || (option.starts_with("-W") && has(option, ",@")))
      throw InputError("its option " + option + " names a response file",
                       "put that file's words into \"options\", and tune it again");
  }
}

}  // namespace

void LoggedKernels::learn(const RunRecord& run) {
  const Json* tasks = run.workload.find("tasks");
  if (tasks == nullptr || !tasks->is_array()) return;
  for (const Json& spelling : tasks->as_array()) {
    const Json* op = spelling.find("op");
    const Json* name = spelling.find("name");
    if (op == nullptr || *op != Json("kernel") || name == nullptr || !name->is_string()) continue;
    names_.insert(name->as_string());
    const auto key = run.kernels.find(name->as_string());
    Definition definition{
        spelling, {.device = run.device, .architecture = architecture_of(run), .began = run.timestamp}};
    if (key != run.kernels.end() && run.versions.contains(key->second))
      definition.setting.version = run.versions.at(key->second);
    std::vector<Definition>& known = key != run.kernels.end() ? by_key_[{key->second, run.target}]
                                                              : by_name_[{name->as_string(), run.target}];
    std::erase_if(known, [&](const Definition& earlier) { return earlier.spelling == spelling; });
    known.push_back(std::move(definition));
  }
}

void LoggedKernels::learn(const TrialRecord& trial) {
  for (const auto& [path, hash] : trial.reads) further_reads_[{trial.task, trial.target}][path] = hash;
}

void LoggedKernels::learn(const Task& task) {
  names_.insert(task.name);
  of_workload_[task.name] = {to_json(task), {.architecture = "-march=native"}};
}

TunedKernel LoggedKernels::tuned_kernel(const LoggedWinner& winner) const {
  const auto& [name, standing, best] = winner;
  const Key key = {standing->task(), standing->target()};
  std::vector<Definition> definitions;
  if (const auto keyed = by_key_.find(key); keyed != by_key_.end()) {
    definitions = keyed->second;
  } else if (of_workload_.contains(name)) {
    definitions = {of_workload_.at(name)};
  } else if (const auto named = by_name_.find({name, standing->target()}); named != by_name_.end()) {
    definitions = named->second;
  }

  for (auto& [spelling, setting] : std::views::reverse(definitions)) {
    if (const auto more = further_reads_.find(key); more != further_reads_.end())
      setting.version.reads.insert(more->second.begin(), more->second.end());
    const auto today = of_workload_.find(name);
    const auto kernel = std::make_shared<const UserKernel>(where_its_files_are(
        *make_task(without_checks(spelling)).kernel, setting.version.reads,
        today != of_workload_.end() ? today->second.spelling.at("source").as_string() : ""));
    const std::optional<Point> point = kernel->space->point_of(best->config);
    if (!point) continue;
    KernelInstance instance = instantiate(*kernel, *point);
    refuse_response_files(instance.options);
    return {name,   standing->target(),  best->config, best->seconds(),
            kernel, std::move(instance), setting,      spelling};
  }
  throw InputError("no \"run\" line defines the version of it that won", "tune it again");
}

}  // namespace autotune::exported
