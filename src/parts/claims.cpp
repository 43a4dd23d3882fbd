#include "parts/claims.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "parts/node_graph.h"
#include "parts/node_rules.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

// With no product, all that a part gains is the passes over memory that fusion saves.
constexpr int64_t kLeastFusedElements = 1 << 14;
constexpr int kLeastFusedNodes = 4;

std::unordered_set<std::string> constants_of(const graph::SourceGraph& graph) {
  std::unordered_set<std::string> names{""};
  for (const graph::Value& initializer : graph.initializers) names.insert(initializer.name);
  return names;
}

class Claimer {
 public:
  Claimer(const graph::SourceModel& model, Take take, const Reasons& excluded)
      : graph_(model.graph), take_(take), edges_(edges_of(graph_)), groups_(graph_.nodes.size(), edges_) {
    std::unordered_set<std::string> known = constants_of(graph_);
    for (const graph::SourceNode& node : graph_.nodes) {
      std::optional<std::string> reason =
          excluded.contains(node.name) ? excluded.at(node.name) : obstacle_to(node, model);
      if (!reason && take == Take::kPaying) reason = reason_to_leave(node, model);
      claims_.reasons.push_back(reason.value_or(""));
      const auto is_known = [&](const std::string& name) { return known.contains(name); };
      follows_from_shapes_.push_back(!reason &&
                                     (reads_only_shape(node) || std::ranges::all_of(node.inputs, is_known)));
      if (follows_from_shapes_.back()) known.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  Claims claim() && {
    join_by_levels();
    while (join_across_levels()) continue;
    for (NodeList& group : groups_.in_order()) {
      if (!is_eligible(group.front())) continue;
      if (take_ == Take::kAll || pays(group)) {
        claims_.parts.push_back(std::move(group));
        continue;
      }
      for (const size_t node : group) claims_.reasons[node] = "its part has too little work to gain";
    }
    return std::move(claims_);
  }

 private:
  bool is_eligible(size_t node) const { return claims_.reasons[node].empty(); }

  bool may_be_inside(const Edge& edge) const {
    return is_eligible(edge.from) && is_eligible(edge.to) &&
           (follows_from_shapes_[edge.from] || !decides_shape(graph_.nodes[edge.to], edge.input));
  }

  // A node's level counts the parts that must end before it. No path between two nodes of one level can leave
  // it, so this does most of the joining, and with no search.
  void join_by_levels() {
    std::vector<int> levels(graph_.nodes.size());
    for (const Edge& edge : edges_) {
      const bool ends_part = is_eligible(edge.from) && !may_be_inside(edge);
      levels[edge.to] = std::max(levels[edge.to], levels[edge.from] + (ends_part ? 1 : 0));
    }
    for (const Edge& edge : edges_) {
      if (may_be_inside(edge) && levels[edge.from] == levels[edge.to]) groups_.merge(edge.from, edge.to);
    }
  }

  // Returns whether it has joined any, which may have taken away a detour between two others.
  bool join_across_levels() {
    std::vector<Edge> borders;
    for (const Edge& edge : edges_) {
      if (is_eligible(edge.from) && is_eligible(edge.to) && !may_be_inside(edge)) borders.push_back(edge);
    }
    std::set<std::pair<size_t, size_t>> apart;
    bool has_joined = false;
    for (const Edge& edge : edges_ | std::views::reverse) {
      const std::pair pair(groups_.group_of(edge.from), groups_.group_of(edge.to));
      if (!may_be_inside(edge) || pair.first == pair.second || apart.contains(pair)) continue;
      const auto divides_them = [&](const Edge& border) {
        return std::pair(groups_.group_of(border.from), groups_.group_of(border.to)) == pair;
      };
      if (std::ranges::any_of(borders, divides_them) || groups_.has_detour(edge.from, edge.to)) {
        apart.insert(pair);
      } else {
        groups_.merge(edge.from, edge.to);
        has_joined = true;
      }
    }
    return has_joined;
  }

  bool pays(const NodeList& group) const {
    int fused = 0;
    for (const size_t position : group) {
      const graph::SourceNode& node = graph_.nodes[position];
      if (multiplies(node)) return true;
      const bool is_view = is_among(node.op, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"});
      if (!is_view && !node.outputs[0].empty() &&
          declared_elements(graph_, node.outputs[0]).value_or(0) >= kLeastFusedElements)
        ++fused;
    }
    return fused >= kLeastFusedNodes;
  }

  const graph::SourceGraph& graph_;
  Take take_;
  std::vector<Edge> edges_;
  NodeGroups groups_;
  Claims claims_;
  std::vector<bool> follows_from_shapes_;  // by node: its outputs do, or are constant
};

// "53 Conv, 49 Relu and 4 more"
std::string census_of(const graph::SourceGraph& graph, const NodeList& nodes) {
  constexpr size_t kMostNamed = 5;
  std::map<std::string, int64_t> counts;
  std::set<std::string> products;
  for (const size_t node : nodes) {
    ++counts[graph.nodes[node].op];
    if (multiplies(graph.nodes[node])) products.insert(graph.nodes[node].op);
  }
  std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), [&](const auto& entry) {
    return std::pair(products.contains(entry.first), entry.second);
  });
  std::vector<std::string> named;
  int64_t rest = std::ssize(nodes);
  for (const auto& [op, count] : ranked | std::views::take(kMostNamed)) {
    named.push_back(fmt::format("{} {}", count, op));
    rest -= count;
  }
  return joined(named, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

}  // namespace

Claims claims_on(const graph::SourceModel& model, Take take, const Reasons& excluded) {
  return Claimer(model, take, excluded).claim();
}

std::vector<NodeList> in_running_order(const graph::SourceGraph& graph, const Claims& claims) {
  NodeGroups groups(graph.nodes.size(), edges_of(graph));
  for (const NodeList& part : claims.parts) {
    for (const size_t node : part) groups.merge(part.front(), node);
  }
  const auto is_left = [&](const NodeList& nodes) { return !claims.reasons[nodes.front()].empty(); };
  std::vector<NodeList> ordered;
  for (NodeList& group : groups.in_order()) {
    if (!ordered.empty() && is_left(ordered.back()) && is_left(group)) {
      ordered.back().insert(std::ranges::upper_bound(ordered.back(), group.front()), group.front());
    } else {
      ordered.push_back(std::move(group));
    }
  }
  return ordered;
}

std::set<std::string> deciding_values(const graph::SourceGraph& graph, const NodeList& nodes) {
  std::set<std::string> deciding;
  for (const size_t position : nodes | std::views::reverse) {
    const graph::SourceNode& node = graph.nodes[position];
    bool passes_on = false;
    for (const std::string& output : node.outputs) passes_on |= deciding.erase(output) > 0;
    for (size_t input = 0; input < node.inputs.size() && !reads_only_shape(node); ++input) {
      if (!node.inputs[input].empty() && (passes_on || decides_shape(node, input)))
        deciding.insert(node.inputs[input]);
    }
  }
  for (const graph::Value& initializer : graph.initializers) deciding.erase(initializer.name);
  return deciding;
}

std::string explanation_of(const graph::SourceGraph& graph, const Claims& claims) {
  std::string text;
  for (const NodeList& part : claims.parts) {
    text += printable(fmt::format("  took {}, from '{}' to '{}': {}", counted(std::ssize(part), "node"),
                                  graph.nodes[part.front()].name, graph.nodes[part.back()].name,
                                  census_of(graph, part))) +
            "\n";
  }
  std::map<std::string, std::map<std::string, NodeList>> left;  // by reason and operator
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (!claims.reasons[node].empty()) left[claims.reasons[node]][graph.nodes[node].op].push_back(node);
  }
  for (const auto& [reason, by_op] : left) {
    std::vector<std::string> kinds;
    for (const auto& [op, nodes] : by_op) kinds.push_back(fmt::format("{} {}", nodes.size(), op));
    text += printable(fmt::format("  left {}, such as '{}': {}", joined(kinds, ", "),
                                  graph.nodes[by_op.begin()->second.front()].name, reason)) +
            "\n";
  }
  return text;
}

}  // namespace autotune::parts
