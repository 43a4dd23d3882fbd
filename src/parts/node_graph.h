// The edges between a graph's nodes, and groups of nodes that can be merged without making a cycle.
#pragma once

#include <set>
#include <vector>

#include "parts/piece.h"

namespace autotune::parts {

struct Edge {
  size_t from = 0;  // nodes
  size_t to = 0;
  size_t input = 0;  // of `to`
};

// In the order of the nodes that they lead to.
std::vector<Edge> edges_of(const graph::SourceGraph& graph);

// Each node starts as a group of its own. A group is known by one of its nodes.
class NodeGroups {
 public:
  NodeGroups(size_t nodes, const std::vector<Edge>& edges);

  size_t group_of(size_t node);
  void merge(size_t a, size_t b);
  // Whether a path from one node's group to the other's passes through a third.
  bool has_detour(size_t from, size_t to);
  // Each after those that it reads.
  std::vector<NodeList> in_order();

 private:
  std::vector<size_t> parents_;
  std::vector<std::vector<size_t>> readers_;  // by group: nodes
};

}  // namespace autotune::parts
