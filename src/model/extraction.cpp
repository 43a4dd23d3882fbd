#include "model/extraction.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "model/partition.h"
#include "support/files.h"
#include "support/table.h"
#include "support/text.h"
#include "support/units.h"
#include "task/fields.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

using graph::DataSize;

void add_skipped(std::vector<SkippedNodes>& kinds, const graph::Skipped& skipped) {
  auto kind = std::ranges::find_if(kinds, [&](const SkippedNodes& other) {
    return other.op == skipped.op && other.reason == skipped.reason;
  });
  if (kind == kinds.end()) kind = kinds.insert(kind, {skipped.op, skipped.reason});
  kind->nodes.push_back(skipped.node);
}

// Where the importer gave up on a node, its reason is the nearer to the cause.
std::vector<SkippedNodes> grouped_skips(const graph::Graph& graph, const graph::Partition& partition) {
  std::vector<SkippedNodes> kinds;
  std::set<std::pair<std::string, std::string>> explained;
  for (const graph::Skipped& skipped : graph.skipped) {
    add_skipped(kinds, skipped);
    explained.emplace(skipped.node, skipped.op);
  }
  for (const graph::Skipped& skipped : partition.skipped) {
    if (!explained.contains({skipped.node, skipped.op})) add_skipped(kinds, skipped);
  }
  return kinds;
}

double flops_of_all_uses(const Task& task) { return task.flops * static_cast<double>(task.count); }

double total_flops(const Workload& workload) {
  double total = 0;
  for (const Task& task : workload.tasks) total += flops_of_all_uses(task);
  return total;
}

double share_of(const Task& task, double total) { return total > 0 ? flops_of_all_uses(task) / total : 0; }

std::string percent(double share) { return share < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * share); }

struct SourceWords {
  std::string_view key;
  std::string_view sentence;
};

SourceWords words_for(DataSize::Source source) {
  if (source == DataSize::Source::kFlag) return {"flag", "as given"};
  if (source == DataSize::Source::kUpperBound) return {"upper_bound", "the model's upper bound"};
  return {"guess", "a guess, as the model sets no bound"};
}

std::string data_size_text(const DataSize& size) {
  const std::string text = fmt::format("{} = {} ({}) depends on data: {}", size.name, size.value,
                                       words_for(size.source).sentence, size.origin);
  return size.source == DataSize::Source::kFlag ? text
                                                : fmt::format("{}; set it with --dim {}=N", text, size.name);
}

std::string skipped_text(const SkippedNodes& skipped) {
  const size_t others = skipped.nodes.size() - 1;
  return fmt::format("{} '{}'{}: {}", skipped.op, skipped.nodes.front(),
                     others > 0 ? fmt::format(" and {} more", others) : "", skipped.reason);
}

}  // namespace

std::vector<Task> merged_tasks(const std::vector<graph::Group>& groups) {
  std::vector<const Task*> distinct;
  std::map<std::string, int64_t> counts;
  for (const graph::Group& group : groups) {
    int64_t& count = counts[group.task.key];
    if (count == 0) distinct.push_back(&group.task);
    count += std::min(group.task.count, kMaxFieldValue - count);
  }
  if (distinct.empty()) return {};
  // Read back as from a file, which gives the tasks distinct names.
  Json spellings = Json::array();
  for (const Task* task : distinct)
    spellings.push_back(Json(task->definition).set("count", counts[task->key]));
  return workload_from_json(Json::object({{"tasks", spellings}}), "the extracted tasks").tasks;
}

Extraction extract_tasks(graph::Graph graph, Layout layout) {
  graph = graph::without_quantization(std::move(graph));
  const graph::Partition partition = graph::partition(graph, layout);
  Extraction extraction{.workload = {.tasks = merged_tasks(partition.groups)},
                        .notes = graph.notes,
                        .data_sizes = graph.data_sizes,
                        .skipped = grouped_skips(graph, partition)};
  for (const graph::Group& group : partition.groups)
    extraction.nodes[group.task.key].push_back(group.anchor.node->name);
  return extraction;
}

Extraction extract_model(const std::string& path, const ExtractOptions& options) {
  graph::Graph graph = graph::import_onnx(path, options.model);
  Extraction extraction =
      within(display_name(path), [&] { return extract_tasks(std::move(graph), options.layout); });
  const std::filesystem::path file = path == "-" ? "model" : path;
  extraction.workload.name = file.stem().string();
  extraction.workload.description = "The tasks of " + (path == "-" ? "a model" : file.filename().string());
  return extraction;
}

bool is_model(const std::string& path) {
  if (lower_case(path).ends_with(".onnx")) return true;
  // A model begins with the tag of its IR version. pread leaves the byte unread, and fails on a pipe.
  constexpr char kVersionTag = 0x08;
  if (std::error_code error; path != "-" && !std::filesystem::is_regular_file(path, error)) return false;
  char first = 0;
  return pread(open_for_reading(path).get(), &first, 1, 0) == 1 && first == kVersionTag;
}

std::string task_table(const Extraction& extraction) {
  const Workload& workload = extraction.workload;
  const double total = total_flops(workload);
  Table table(
      {{"task", Table::Align::kLeft}, {"count"}, {"MFLOP"}, {"share"}, {"what", Table::Align::kLeft}});
  int64_t uses = 0;
  for (const Task& task : workload.tasks) {
    table.add({task.name, std::to_string(task.count), format_number(task.flops / 1e6),
               percent(share_of(task, total)), task.summary});
    uses += task.count;
  }
  return fmt::format("{}\n{} for {}, {} GFLOP in all\n", table.text(),
                     counted(std::ssize(workload.tasks), "task"), counted(uses, "kernel call"),
                     format_number(total / 1e9));
}

std::string remarks(const Extraction& extraction) {
  std::string text;
  const auto add = [&](std::string_view kind, const std::string& line) {
    text += fmt::format("{}: {}\n", kind, printable(line));
  };
  for (const std::string& note : extraction.notes) add("note", note);
  for (const DataSize& size : extraction.data_sizes) add("note", data_size_text(size));
  for (const SkippedNodes& skipped : extraction.skipped) add("skipped", skipped_text(skipped));
  return text;
}

Json to_json(const Extraction& extraction) {
  const double total = total_flops(extraction.workload);
  Json tasks = Json::array();
  for (const Task& task : extraction.workload.tasks) {
    Json entry = to_json(task);
    entry.set("task", task.key).set("summary", task.summary).set("flops", task.flops);
    tasks.push_back(entry.set("share", share_of(task, total)).set("nodes", extraction.nodes.at(task.key)));
  }
  Json sizes = Json::array();
  for (const DataSize& size : extraction.data_sizes) {
    sizes.push_back(Json::object({{"name", size.name},
                                  {"value", size.value},
                                  {"source", words_for(size.source).key},
                                  {"origin", size.origin}}));
  }
  Json skipped = Json::array();
  for (const SkippedNodes& kind : extraction.skipped)
    skipped.push_back(Json::object({{"op", kind.op}, {"reason", kind.reason}, {"nodes", kind.nodes}}));
  return Json::object({{"name", extraction.workload.name},
                       {"flops", total},
                       {"tasks", tasks},
                       {"notes", extraction.notes},
                       {"data_sizes", sizes},
                       {"skipped", skipped}});
}

std::string why_no_task(const Extraction& extraction) {
  return extraction.skipped.empty()
             ? "there is no task to tune: the model has no convolution, matrix product, pool or other "
               "reduction"
             : "there is no task to tune: every node that could have been one was skipped";
}

}  // namespace autotune
