#include "model/extraction.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "ir/sizes.h"
#include "model/coverage.h"
#include "model/lowering.h"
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

using NodeNames = std::set<model::NodeName>;

// It lowers the graph as `run` does, so that the two cannot disagree. Returns the nodes that `run` objects
// to.
NodeNames try_lowering(const graph::Graph& graph, Layout layout, Extraction& extraction) {
  ModelScope& scope = extraction.scope.emplace();
  try {
    extraction.model = model::lower_graph(graph, layout, model::Weights::kUnread);
    scope.glue = std::ranges::count(extraction.model->steps, nullptr, &model::Step::task);
  } catch (const model::CannotCompile& error) {
    scope = {.refusals = error.reasons, .cure = error.hint()};
    return error.nodes;
  } catch (const InputError& error) {
    scope = {.refusals = {printable(error.what())}, .cure = printable(error.hint())};
  }
  return {};
}

// Where the importer gave up on a node, its reason is the nearer to the cause.
std::vector<SkippedNodes> grouped_skips(const graph::Graph& graph, const graph::Partition& partition,
                                        NodeNames refused) {
  NodeNames expanded;
  for (const graph::Operation& node : graph.nodes) {
    if (!node.part_of.empty()) expanded.emplace(node.name, node.part_of);
    if (!model::has_shapes(graph, node.inputs)) refused.emplace(node.name, node.written_op());
  }
  std::vector<SkippedNodes> kinds;
  std::map<std::tuple<std::string, std::string, bool>, size_t> positions;
  const auto add = [&](const graph::Skipped& skipped, bool is_glue) {
    const auto [position, is_new] =
        positions.try_emplace({skipped.op, skipped.reason, is_glue}, kinds.size());
    if (is_new) kinds.push_back({skipped.op, skipped.reason, {}, is_glue});
    kinds[position->second].nodes.push_back(skipped.node);
  };
  NodeNames explained;
  for (const graph::Skipped& skipped : graph.skipped) {
    add(skipped, false);
    explained.emplace(skipped.node, skipped.op);
  }
  for (const graph::Skipped& skipped : partition.skipped) {
    const model::NodeName name{skipped.node, skipped.op};
    if (!explained.contains(name)) add(skipped, !refused.contains(name));
    if (expanded.contains(name)) explained.insert(name);  // once for all its parts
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
  return fmt::format("{} '{}'{}: {}{}", skipped.op, skipped.nodes.front(),
                     others > 0 ? fmt::format(" and {} more", others) : "", skipped.reason,
                     skipped.is_glue ? "; run calculates it as glue" : "");
}

// A line, or nothing for fixed shapes.
std::string ranges_text(const OpenSizes& sizes) {
  if (sizes.empty()) return "";
  std::vector<std::string> ranges;
  for (const auto& [name, range] : sizes)
    ranges.push_back(fmt::format("{}={}..{}", name, range.least, range.most));
  return fmt::format("for {}; FLOPs are geometric means over the usual sizes\n", joined(ranges, ", "));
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
  for (const Task* task : distinct) {
    Json spelling = Json(task->definition).set("count", counts[task->key]);
    declare_sizes(spelling, sizes_of(task->compute), task->typical);
    spellings.push_back(std::move(spelling));
  }
  return workload_from_json(Json::object({{"tasks", spellings}}), "the extracted tasks").tasks;
}

Extraction extract_tasks(const graph::Graph& graph, Layout layout) {
  Extraction extraction{.notes = graph.notes, .data_sizes = graph.data_sizes, .sizes = graph.sizes};
  NodeNames refused = try_lowering(graph, layout, extraction);
  extraction.scope->size_flags = graph.size_flags;
  const graph::Partition partition = graph::partition(graph, layout);
  extraction.workload.tasks = merged_tasks(partition.groups);
  extraction.skipped = grouped_skips(graph, partition, std::move(refused));
  for (const SkippedNodes& kind : extraction.skipped)
    extraction.scope->left_out[printable(kind.op)] += std::ssize(kind.nodes);
  for (const graph::Group& group : partition.groups)
    extraction.nodes[group.task.key].push_back(group.anchor.node->name);
  return extraction;
}

Extraction extract_model(const std::string& path, const ExtractOptions& options) {
  const graph::Graph graph = graph::import_onnx(path, options.model);
  Extraction extraction = within(display_name(path), [&] { return extract_tasks(graph, options.layout); });
  const std::filesystem::path file = path == "-" ? "model" : path;
  extraction.workload.name = file.stem().string();
  extraction.workload.description = "The tasks of " +
                                    (path == "-" ? "a model" : printable(file.filename().string())) +
                                    description_lines(*extraction.scope);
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
  const ModelScope& scope = extraction.scope.value();
  const char* share = scope.left_out.empty() && scope.estimates_latency() ? "share" : "share of tasks";
  Table table({{"task", Table::Align::kLeft}, {"count"}, {"MFLOP"}, {share}, {"what", Table::Align::kLeft}});
  int64_t uses = 0;
  for (const Task& task : workload.tasks) {
    table.add({task.name, std::to_string(task.count), format_number(task.flops / 1e6),
               percent(share_of(task, total)), task.summary});
    uses += task.count;
  }
  const std::string caveat = caveat_text(scope, "This total, on which the shares are based,");
  return fmt::format("{}\n{} for {}, {} GFLOP in all\n{}{}", table.text(),
                     counted(std::ssize(workload.tasks), "task"), counted(uses, "kernel call"),
                     format_number(total / 1e9), ranges_text(extraction.sizes),
                     caveat.empty() ? "" : caveat + "\n");
}

std::string remarks(const Extraction& extraction) {
  std::string text;
  const auto add = [&](std::string_view kind, const std::string& line) {
    text += fmt::format("{}: {}\n", kind, printable(line));
  };
  for (const std::string& note : extraction.notes) add("note", note);
  for (const DataSize& size : extraction.data_sizes) add("note", data_size_text(size));
  for (const SkippedNodes& skipped : extraction.skipped)
    add(skipped.is_glue ? "not tuned" : "skipped", skipped_text(skipped));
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
    skipped.push_back(Json::object(
        {{"op", kind.op}, {"reason", kind.reason}, {"nodes", kind.nodes}, {"glue", kind.is_glue}}));
  Json dims = Json::object();
  for (const auto& [name, range] : extraction.sizes)
    dims.set(name, Json::object({{"from", range.least}, {"to", range.most}}));
  return Json::object({{"name", extraction.workload.name},
                       {"dims", dims},
                       {"flops", total},
                       {"tasks", tasks},
                       {"notes", extraction.notes},
                       {"data_sizes", sizes},
                       {"skipped", skipped},
                       {"model", to_json(extraction.scope.value())}});
}

std::string why_no_task(const Extraction& extraction) {
  if (extraction.skipped.empty())
    return "there is no task to tune: the model has no convolution, matrix product, pool or other reduction";
  return std::ranges::all_of(extraction.skipped, &SkippedNodes::is_glue)
             ? "there is no task to tune: the model's reductions are all glue"
             : "there is no task to tune: every node that could have been one was skipped";
}

}  // namespace autotune
