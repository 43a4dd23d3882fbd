// Several logs read as one, exactly as if they had been joined with cat.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "log/reader.h"
#include "log/standings.h"
#include "task/model_scope.h"

namespace autotune {

// A line that yielded no record.
struct SkippedLine {
  Place place;
  LineKind kind = LineKind::kUnreadable;
  std::string problem;
};

// What another tool's log says of a task, besides its records.
struct ForeignTask {
  LogFormat format = LogFormat::kAutoTvm;
  std::string template_name;  // AutoTVM's
  std::string operation;      // see tvm/operators.h
  bool is_named_after_file = false;

  // Also by way of T4.
  bool is_from_tvm() const { return is_tvms(format) || !operation.empty(); }
};

// A model whose tasks were to be tuned on a target.
struct TunedModel {
  std::string name;
  std::string target;
  ModelScope scope;
  std::vector<std::string> tasks;  // their names
};

// Nothing unless the workload, as a file spells it, says that it is a model's.
std::optional<TunedModel> tuned_model(const Json& workload, const std::string& target);

struct Logs {
  std::vector<std::string> paths;
  Standings standings;
  std::vector<std::string> targets;           // in order of first appearance
  std::map<std::string, RunRecord> last_run;  // of each target that has one
  std::vector<TunedModel> models;             // each set of tasks that one was run with, the latest last
  std::vector<SkippedLine> skipped;
  std::map<std::string, ForeignTask> foreign_tasks;               // by key
  std::set<std::pair<std::string, std::string>> of_earlier_runs;  // see EarlierRuns::tasks
  bool has_tvm_lines = false;
  std::set<size_t> results_files;  // the positions of those that hold T4 results or a cache

  bool is_of_earlier_run(const std::string& task, const std::string& target) const {
    return of_earlier_runs.contains({task, target});
  }
  // Null for a task of ours.
  const ForeignTask* foreign(const Standing& standing) const;
  // Equal for rival templates of one operator, and otherwise the task's key.
  const std::string& operation_of(const Standing& standing) const;

  // Those of the last run on a model; of the name of the file at this path, if there is one.
  std::vector<std::string> size_flags_for(const std::string& model_path) const;

  // "17", or "a.log:17" among several logs.
  std::string line_name(Place place) const;
  // For standard error: the first few skipped lines, each with its reason. Empty if there are none.
  std::string warnings() const;
  // Adds the members that list the skipped lines.
  void add_skipped_to(Json& report) const;
};

// `visit` sees every line, for the reports that need more than the best configs.
Logs read_logs(const std::vector<std::string>& paths,
               const std::function<void(Place, const LogLine&)>& visit = {});

}  // namespace autotune
