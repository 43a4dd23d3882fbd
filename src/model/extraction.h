// From a model to its workload, with all that the user should know about how it was made.
#pragma once

#include <map>
#include <optional>

#include "model/partition.h"
#include "model/steps.h"
#include "onnx/import.h"
#include "ops/window.h"
#include "task/model_scope.h"
#include "task/task.h"

namespace autotune {

struct ExtractOptions {
  graph::ModelOptions model;
  Layout layout = Layout::kChannelsLast;  // of images. The CPU's kernels run their vectors along the channels
};

// Nodes of one operator that are left out for one reason.
struct SkippedNodes {
  std::string op;
  std::string reason;
  std::vector<std::string> nodes;
  bool is_glue = false;  // `run` calculates them, untuned
};

struct Extraction {
  Workload workload;                                      // may have no task
  std::map<std::string, std::vector<std::string>> nodes;  // by task key: the node that reduces, at each use
  std::vector<std::string> notes;
  std::vector<graph::DataSize> data_sizes;
  OpenSizes sizes;  // the extents that have a range
  std::vector<SkippedNodes> skipped;
  std::optional<ModelScope> scope;  // nothing if the tasks are not from a model
  std::optional<model::Model>
      model;  // as `run` would lower it, but without weights; nothing if it would refuse
};

// Each once, with its count and a name of its own.
std::vector<Task> merged_tasks(const std::vector<graph::Group>& groups);

Extraction extract_tasks(const graph::Graph& graph, Layout layout);

// "-" is standard input. Throws InputError, whose message starts with the path.
Extraction extract_model(const std::string& path, const ExtractOptions& options);

// The file is named like an ONNX model, or begins like one.
bool is_model(const std::string& path);

// The tasks, each with its share of their FLOPs, and what that total leaves out.
std::string task_table(const Extraction& extraction);
// A line for each note, size that depends on data, and kind of skipped node.
std::string remarks(const Extraction& extraction);
// Both of these, the scope, and the tasks' definitions.
Json to_json(const Extraction& extraction);

// For a workload with no task.
std::string why_no_task(const Extraction& extraction);

}  // namespace autotune
