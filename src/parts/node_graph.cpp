#include "parts/node_graph.h"

#include <numeric>
#include <unordered_map>

namespace autotune::parts {

std::vector<Edge> edges_of(const graph::SourceGraph& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  std::vector<Edge> edges;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    const std::vector<std::string>& inputs = graph.nodes[node].inputs;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (const auto producer = producers.find(inputs[input]); producer != producers.end())
        edges.push_back({producer->second, node, input});
    }
    for (const std::string& output : graph.nodes[node].outputs) {
      if (!output.empty()) producers[output] = node;
    }
  }
  return edges;
}

NodeGroups::NodeGroups(size_t nodes, const std::vector<Edge>& edges) : parents_(nodes), readers_(nodes) {
  std::iota(parents_.begin(), parents_.end(), 0);
  for (const Edge& edge : edges) readers_[edge.from].push_back(edge.to);
}

size_t NodeGroups::group_of(size_t node) {
  while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
  return node;
}

void NodeGroups::merge(size_t a, size_t b) {
  size_t kept = group_of(a), gone = group_of(b);
  if (kept == gone) return;
  if (readers_[kept].size() < readers_[gone].size()) std::swap(kept, gone);
  parents_[gone] = kept;
  for (const size_t reader : std::exchange(readers_[gone], {})) {
    if (group_of(reader) != kept) readers_[kept].push_back(reader);
  }
}

bool NodeGroups::has_detour(size_t from, size_t to) {
  const size_t start = group_of(from), goal = group_of(to);
  std::vector<bool> is_seen(parents_.size());
  is_seen[start] = is_seen[goal] = true;
  for (std::vector<size_t> due{start}; !due.empty();) {
    const size_t group = due.back();
    due.pop_back();
    for (const size_t reader : readers_[group]) {
      const size_t next = group_of(reader);
      if (next == goal && group != start) return true;
      if (!is_seen[next]) due.push_back(next);
      is_seen[next] = true;
    }
  }
  return false;
}

std::vector<NodeList> NodeGroups::in_order() {
  std::vector<NodeList> members(parents_.size());
  std::vector<int> unmet(parents_.size());
  for (size_t node = 0; node < parents_.size(); ++node) {
    members[group_of(node)].push_back(node);
    for (const size_t reader : readers_[node]) unmet[group_of(reader)] += group_of(reader) != node ? 1 : 0;
  }
  std::set<std::pair<size_t, size_t>> ready;  // by their first nodes, which keeps to the graph's order
  for (size_t group = 0; group < members.size(); ++group) {
    if (!members[group].empty() && unmet[group] == 0) ready.emplace(members[group].front(), group);
  }
  std::vector<NodeList> ordered;
  while (!ready.empty()) {
    const size_t group = ready.extract(ready.begin()).value().second;
    for (const size_t reader : readers_[group]) {
      const size_t next = group_of(reader);
      if (next != group && --unmet[next] == 0) ready.emplace(members[next].front(), next);
    }
    ordered.push_back(std::move(members[group]));
  }
  return ordered;
}

}  // namespace autotune::parts
