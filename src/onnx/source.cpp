#include "onnx/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnx/narrow_types.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

constexpr size_t kGiven = SIZE_MAX;  // the producer of an input or an initializer

std::unordered_map<std::string, size_t> producers_of(const SourceGraph& graph) {
  std::unordered_map<std::string, size_t> producers;
  for (const Declared& input : graph.inputs) producers.emplace(input.name, kGiven);
  for (const Value& initializer : graph.initializers) producers.emplace(initializer.name, kGiven);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (output.empty() || producers.emplace(output, i).second) continue;
      throw InputError(
          fmt::format("node '{}' defines '{}', which is already defined", graph.nodes[i].name, output),
          "in a valid model each value has one producer; export it again");
    }
  }
  return producers;
}

struct Visit {
  size_t node;
  size_t next_need = 0;
};

[[noreturn]] void refuse_cycle(const SourceGraph& graph, const std::vector<Visit>& path, size_t repeated) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> names{"'" + graph.nodes[repeated].name + "'"};
  for (auto visit = path.rbegin(); visit->node != repeated; ++visit) {
    if (names.size() < kMostNamed)
      names.push_back("'" + graph.nodes[visit->node].name + "'");
    else if (names.size() == kMostNamed)
      names.emplace_back("...");
  }
  names.push_back(names.front());
  throw InputError("the graph has a cycle: " + joined(names, " -> "),
                   "no node may depend on its own output; export the model again");
}

// Depth first, so that a sorted file keeps its order; with its own stack, since a chain may be long.
std::vector<size_t> sorted_nodes(const SourceGraph& graph, const std::vector<std::vector<size_t>>& needs) {
  enum State : uint8_t { kNew, kOnPath, kDone };
  std::vector<State> states(needs.size(), kNew);
  std::vector<size_t> order;
  for (size_t root = 0; root < needs.size(); ++root) {
    if (states[root] != kNew) continue;
    states[root] = kOnPath;
    for (std::vector<Visit> path{{root}}; !path.empty();) {
      Visit& visit = path.back();
      if (visit.next_need == needs[visit.node].size()) {
        states[visit.node] = kDone;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const size_t need = needs[visit.node][visit.next_need++];
      if (states[need] == kOnPath) refuse_cycle(graph, path, need);
      if (states[need] == kDone) continue;
      states[need] = kOnPath;
      path.push_back({need});
    }
  }
  return order;
}

}  // namespace

void attach_bytes(Value& value, std::function<std::string()> read) {
  if (value.type.narrow() == nullptr) {
    value.data = [read = std::move(read), type = value.type, shape = *value.shape] {
      return std::make_shared<const Literal>(type, shape, read());
    };
    return;
  }
  value.packed = [read = std::move(read)] { return Elements(DType::kUInt8, read()); };
  value.data = [bytes = value.packed, type = value.type, shape = *value.shape] {
    return std::make_shared<const Literal>(unpacked(bytes(), shape, type));
  };
}

Elements stored_elements(const Value& value) {
  return value.packed ? value.packed() : value.data()->elements();
}

std::string qualified_op(const std::string& domain, const std::string& op, const std::string& overload) {
  return (domain.empty() ? op : domain + "." + op) + (overload.empty() ? "" : ":" + overload);
}

std::vector<std::string> names_read_by(const SourceNode& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const SourceGraph>>(&attribute.value)) {
      names.insert(names.end(), (*body)->captures.begin(), (*body)->captures.end());
    }
  }
  return names;
}

void put_in_order(SourceGraph& graph) {
  const auto producers = producers_of(graph);
  std::vector<std::vector<size_t>> needs(graph.nodes.size());
  for (size_t i = 0; i < needs.size(); ++i) {
    for (const std::string& name : names_read_by(graph.nodes[i])) {
      const auto producer = producers.find(name);
      if (producer != producers.end() && producer->second != kGiven) needs[i].push_back(producer->second);
    }
  }
  const std::vector<size_t> order = sorted_nodes(graph, needs);

  std::unordered_set<std::string> needed(graph.outputs.begin(), graph.outputs.end());
  std::vector<SourceNode> kept;
  for (auto i = order.rbegin(); i != order.rend(); ++i) {
    SourceNode& node = graph.nodes[*i];
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); }))
      continue;
    for (std::string& name : names_read_by(node)) needed.insert(std::move(name));
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  for (const std::string& name : needed) {
    if (!producers.contains(name)) graph.captures.push_back(name);
  }
  std::ranges::sort(graph.captures);
}

}  // namespace autotune::graph
