#include "workload/workload_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "support/files.h"
#include "support/formula.h"
#include "support/interrupt.h"
#include "support/lines.h"
#include "support/text.h"
#include "support/units.h"
#include "task/fields.h"
#include "task/knobs.h"
#include "task/sizes.h"
#include "task/user_kernel.h"
#include "workload/foreign_files.h"
#include "workload/mending.h"
#include "workload/t1/t1.h"

namespace autotune {
namespace {

constexpr int kWorkloadVersion = 1;
constexpr size_t kMaxTasks = 20'000;
// With the files that it names. All of it must fit in one line of a log.
constexpr size_t kMaxBytes = 48 << 20;
constexpr const char* kShapeHint =
    R"(a workload looks like {"version": 1, "tasks": [{"op": "matmul", "m": 64, "n": 64, "k": 64}]})";

// Gathers tasks so that their keys and their names are distinct.
class TaskList {
 public:
  explicit TaskList(std::string folder) : folder_(std::move(folder)) {}

  // `position` is "task 3" or "line 3".
  void add(const Json& spelling, const std::string& position) {
    const Json* name = spelling.find("name");
    const bool named = name != nullptr && name->is_string();
    const std::string place =
        named ? fmt::format("{} (\"{}\")", position, printable(name->as_string())) : position;
    const std::vector<Json> sizes = within(place, [&] { return sizes_listed(spelling); });
    if (sizes.empty()) add_one(spelling, place, named);
    for (const Json& size : sizes)
      add_one(Json(spelling).set("sizes", Json::array({size})), place + ": size " + size_suffix(size), named);
  }

  std::vector<Task> finish() && {
    std::map<std::string, int> last_suffix;
    for (Task& task : tasks_) {
      if (named_keys_.contains(task.key)) continue;
      const std::string stem = name_without_size(task);
      const std::string size = task.name.substr(stem.size());
      while (!key_of_name_.emplace(task.name, task.key).second) {
        task.name = fmt::format("{}_{}{}", stem, ++last_suffix[stem + size] + 1, size);
      }
    }
    return std::move(tasks_);
  }

 private:
  void add_one(const Json& spelling, const std::string& place, bool named) {
    throw_if_interrupted();
    if (++added_ > kMaxTasks)
      throw InputError(fmt::format("it has more than {} tasks", kMaxTasks),
                       "split it into several workloads");
    within(place, [&] { merge(make_task(spelling, folder_), named); });
  }

  void merge(Task task, bool named) {
    if (task.kernel) {
      for (const Knob& knob : task.kernel->space->knobs()) count_values(knob.values, knob_values_);
    }
    if (named && key_of_name_.emplace(task.name, task.key).first->second != task.key) {
      refuse_field("name", "an earlier, different task has it too", "rename one of them");
    }
    const bool gives_name = named && named_keys_.insert(task.key).second;
    const auto [entry, is_new] = index_of_key_.emplace(task.key, tasks_.size());
    if (is_new) {
      bytes_ += to_json(task).dump().size();
      if (bytes_ > kMaxBytes) {
        throw InputError(
            fmt::format("with this task's files the workload is larger than {}", format_bytes(kMaxBytes)),
            "split it into several workloads");
      }
      tasks_.push_back(std::move(task));
      return;
    }
    Task& twin = tasks_[entry->second];
    if (gives_name) twin.name = task.name;
    twin.count += task.count;
    if (twin.count > kMaxFieldValue) {
      refuse_field("count", fmt::format("with those of equal tasks it is {}; the most is {}", twin.count,
                                        kMaxFieldValue));
    }
  }

  std::string folder_;
  size_t added_ = 0;
  size_t bytes_ = 0;
  int64_t knob_values_ = 0;
  std::vector<Task> tasks_;
  std::map<std::string, size_t> index_of_key_;
  std::map<std::string, std::string> key_of_name_;
  std::set<std::string> named_keys_;  // of the tasks whose name was given, not made up
};

void refuse_log(const Json& json) {
  if (json.find("v") != nullptr && json.find("type") != nullptr) {
    throw InputError("this is a tuning log, not a workload", "\"autotune resume\" goes on from a log");
  }
}

Workload from_object(const Json& json, const std::string& folder) {
  if (!json.is_object())
    throw InputError(fmt::format("expected an object, found {}", json.kind()), kShapeHint);
  refuse_log(json);
  Fields fields(json);
  // First, because a newer file may well have keys that are unknown here.
  if (const int64_t version = fields.integer("version", 1, kWorkloadVersion); version > kWorkloadVersion) {
    refuse_field(
        "version",
        fmt::format("{} is newer than this program, which reads version {}", version, kWorkloadVersion),
        "upgrade autotune");
  }
  fields.allow_only({"version", "name", "description", "tasks", "$schema"});
  const Json* spellings = fields.find("tasks");
  if (spellings == nullptr || !spellings->is_array() || spellings->as_array().empty()) {
    refuse_field("tasks", "expected a list of at least one task", kShapeHint);
  }
  TaskList tasks(folder);
  size_t number = 0;
  for (const Json& spelling : spellings->as_array()) tasks.add(spelling, fmt::format("task {}", ++number));
  return {fields.text("name", ""), fields.text("description", ""), std::move(tasks).finish()};
}

std::optional<Json> try_parse(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Workload from_lines(std::string_view text, const std::string& folder) {
  TaskList tasks(folder);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (trimmed(line).empty()) continue;
    std::optional<Json> spelling = try_parse(line);
    // Parsed again at its true height, so that the error gives the line of the file.
    if (!spelling) spelling = Json::parse(std::string(number - 1, '\n').append(line));
    refuse_log(*spelling);
    tasks.add(mended_workload(*spelling), fmt::format("line {}", number));
  }
  return {.tasks = std::move(tasks).finish()};
}

Workload from_text(std::string_view text, const std::string& folder) {
  std::string_view rest = trimmed(text);
  if (rest.empty()) throw InputError("it is empty", kShapeHint);

  const std::optional<Json> first = try_parse(take_line(rest));
  if (first && first->is_object() && mended_workload(*first).find("tasks") == nullptr && !rest.empty())
    return from_lines(text, folder);
  Json whole = Json::parse(text);
  if (is_t1(whole)) return {.tasks = {within("T1", [&] { return task_from_t1(whole, folder); })}};
  whole = mended_workload(whole);
  if (whole.find("op") == nullptr || whole.find("tasks") != nullptr) return from_object(whole, folder);
  TaskList only(folder);
  only.add(whole, "task 1");
  return {.tasks = std::move(only).finish()};
}

}  // namespace

Workload read_workload(const std::string& path) {
  const FormulaBudget budget;
  const std::string folder = std::filesystem::path(path).parent_path().string();
  Workload workload;
  try {
    const std::string text = mended_text(read_text(path, kMaxBytes));
    workload = within(display_name(path), [&] { return from_text(text, folder); });
  } catch (const InputError&) {
    refuse_foreign_results(path);
    throw;
  }
  if (workload.name.empty())
    workload.name = path == "-" ? "workload" : std::filesystem::path(path).stem().string();
  return workload;
}

Workload workload_from_json(const Json& json, const std::string& origin) {
  const FormulaBudget budget;
  return within(origin, [&] { return from_object(json, {}); });
}

Json to_json(const Workload& workload) {
  Json tasks = Json::array();
  for (const Task& task : workload.tasks) tasks.push_back(to_json(task));
  return Json::object({{"version", kWorkloadVersion},
                       {"name", workload.name},
                       {"description", workload.description},
                       {"tasks", tasks}});
}

}  // namespace autotune
