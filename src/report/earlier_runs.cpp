#include "report/earlier_runs.h"

#include <vector>

#include "support/error.h"
#include "task/task_math.h"

namespace autotune {
namespace {

struct KeysOfTask {
  std::string own;
  std::string without_math;
};

// Keys are compared, since versions of this program may spell one task differently.
std::vector<KeysOfTask> keys_of_spellings(const std::map<std::string, Json>& spellings) {
  std::vector<KeysOfTask> keys;
  for (const auto& [text, spelling] : spellings) {
    try {
      const Task task = make_task(spelling);
      keys.push_back({task.key, without_math(task).key});
    } catch (const InputError&) {
      continue;  // a task that this program cannot read stays in the total
    }
  }
  return keys;
}

}  // namespace

void EarlierRuns::add(const RunRecord& run, bool is_model) {
  const Json* tasks = run.workload.find("tasks");
  if (tasks == nullptr || !tasks->is_array()) return;
  Spellings spellings;
  for (const Json& task : tasks->as_array()) {
    // No model has the user's own kernels, and to make one would read its files.
    const Json* op = task.find("op");
    if (op != nullptr && *op != Json("kernel") && *op != Json("recorded"))
      spellings.emplace(task.dump(), task);
  }
  OnTarget& target = targets_[run.target];
  if (!is_model) {
    target.of_other_workloads.merge(spellings);
    return;
  }
  const Json* name = run.workload.find("name");
  Spellings& latest = target.models[name != nullptr ? name->dump() : ""];
  for (const auto& each : latest) {
    if (!spellings.contains(each.first)) target.replaced.insert(each);
  }
  latest = std::move(spellings);
}

std::set<std::pair<std::string, std::string>> EarlierRuns::tasks() const {
  std::set<std::pair<std::string, std::string>> earlier;
  for (const auto& [identity, target] : targets_) {
    if (target.replaced.empty()) continue;
    Spellings all = target.of_other_workloads;
    for (const auto& [name, spellings] : target.models) all.insert(spellings.begin(), spellings.end());
    std::set<std::string> present;
    for (const KeysOfTask& keys : keys_of_spellings(all)) present.insert(keys.without_math);
    for (const KeysOfTask& keys : keys_of_spellings(target.replaced)) {
      if (!present.contains(keys.without_math)) earlier.emplace(keys.own, identity);
    }
  }
  return earlier;
}

}  // namespace autotune
