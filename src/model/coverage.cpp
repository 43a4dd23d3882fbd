#include "model/coverage.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/dataflow.h"
#include "onnx/narrow_types.h"
#include "onnx/operators.h"
#include "onnx/recurrence.h"
#include "support/text.h"

namespace autotune::model {
namespace {

using graph::kAbsent;
using graph::ValueId;

constexpr const char* kNotCovered = "the operator is not covered";

}  // namespace

bool has_shapes(const graph::Graph& graph, const std::vector<ValueId>& values) {
  return std::ranges::all_of(values, [&](ValueId id) { return id == kAbsent || graph[id].shape; });
}

CannotCompile::CannotCompile(std::vector<std::string> reasons, std::string cure, std::set<NodeName> nodes)
    : InputError("it cannot be compiled:\n  " + joined(reasons, "\n  "), std::move(cure)),
      reasons(std::move(reasons)),
      nodes(std::move(nodes)) {}

Obstacles::Obstacles(const graph::Graph& graph) {
  std::vector<ValueId> used = graph.inputs;
  used.insert(used.end(), graph.outputs.begin(), graph.outputs.end());
  const bool has_loop = std::ranges::any_of(
      graph.nodes, [](const graph::Operation& node) { return node.is("Loop") || node.is("Scan"); });
  for (const graph::Operation& node : graph.nodes) {
    // A file may name an operator like one of the importer's own, and it is no less unknown for that.
    if (row_for(node) != nullptr) {
      check(graph, node);
    } else if (!has_loop || !node.is("LoopInputs")) {
      add(node, kNotCovered);
    }
    used.insert(used.end(), node.inputs.begin(), node.inputs.end());
    used.insert(used.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase(used, kAbsent);
  for (const ValueId id : used) {
    const graph::Value& value = graph[id];
    if (!value.missing_file.empty()) {
      others_.insert(fmt::format("its weights are in {}, which is not there", value.missing_file));
      cures_.insert("put the weights beside the model");
    }
    if (value.shape && !value.type.is_readable()) others_.insert("it has tensors of " + name_of(value.type));
  }
  depends_on_data_ = !graph.data_sizes.empty();
  for (const graph::DataSize& size : graph.data_sizes)
    others_.insert("a shape depends on data: " + size.origin);
  if (!nodes_.empty() || !others_.empty()) {
    if (const std::set<std::string> inputs = deciding_inputs(graph);
        !inputs.empty() && graph.data_sizes.empty()) {
      cures_.insert(fmt::format("if {} is always the same, fix it with --value, or with run's --input",
                                joined(std::vector(inputs.begin(), inputs.end()), " or ")));
    }
    return;
  }
  for (const ValueId id : used) {
    if (!graph[id].shape) others_.insert(fmt::format("'{}' is no tensor of a known shape", graph[id].name));
  }
}

void Obstacles::check(const graph::Graph& graph, const graph::Operation& node) {
  if (is_among(node.qualified_op(), {graph::kBeginRecurrence, graph::kEndRecurrence})) return;
  // These stay only for want of their input's shape, for which another node is to blame.
  if ((node.is("Shape") || node.is("Size")) && !has_shapes(graph, node.inputs)) return;
  if (node.is("If")) {
    add(node, "its branch depends on data");
  } else if (!node.refusal.empty()) {
    add(node, node.refusal);
  } else if (!has_definition(node) && !row_for(node)->expand) {
    add(node, kNotCovered);
  } else if (const std::optional<graph::ElementType> type = graph::misplaced_narrow_type(graph, node)) {
    add(node, "it is not defined for " + name_of(*type));
  } else if (node.dynamic || (has_shapes(graph, node.inputs) && !has_shapes(graph, node.outputs))) {
    add(node, "its shape depends on data");
  }
}

void Obstacles::add(const graph::Operation& node, const std::string& reason) {
  const bool is_new = blamed_.emplace(node.name, node.written_op()).second;
  // The parts of an expansion are one node to the user.
  if (is_new || node.part_of.empty()) nodes_[node.written_op() + ": " + reason].push_back(node.name);
}

void Obstacles::refuse_if_any() const {
  std::vector<std::string> list;
  for (const auto& [problem, nodes] : nodes_) {
    const std::string more = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    list.push_back(printable(fmt::format("{} ('{}'{})", problem, nodes.front(), more)));
  }
  for (const std::string& problem : others_) list.push_back(printable(problem));
  if (list.empty()) return;
  std::vector<std::string> cures(cures_.begin(), cures_.end());
  if (!nodes_.empty() || depends_on_data_) cures.emplace_back(kUseTheProvider);
  throw CannotCompile(std::move(list), printable(joined(cures, "; ")), blamed_);
}

std::set<std::string> deciding_inputs(const graph::Graph& graph) {
  constexpr int64_t kMostDecidingElements = 64;
  std::vector<bool> decides(graph.values.size());
  const auto is_deciding = [&](ValueId id) { return id != kAbsent && decides[id]; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool passes_on = std::ranges::any_of(node->outputs, is_deciding);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool is_parameter =
          i > 0 || is_any(*node, {"Range", "ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow",
                                  "MelWeightMatrix"});
      const bool sets_shape = node->is("If") ? i == 0 : node->dynamic && is_parameter;
      if (node->inputs[i] != kAbsent && (passes_on || sets_shape)) decides[node->inputs[i]] = true;
    }
  }
  std::set<std::string> names;
  for (const ValueId input : graph.inputs) {
    if (decides[input] && graph[input].shape && are_fixed(*graph[input].shape) &&
        graph::element_count(*graph[input].shape) <= kMostDecidingElements)
      names.insert(graph[input].name);
  }
  return names;
}

}  // namespace autotune::model
