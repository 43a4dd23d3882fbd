// Finds a graph's tasks. Each is a group: an anchor, and the element-wise nodes that will end its kernel.
//
// A group's task is what gets tuned, and its epilogue names the followers in a workload's words. No value
// depends on that name: in a model the followers are calculated by their own definitions, which `merging.h`
// makes the anchor's tail. Logs know tasks by their keys, so a change in the naming orphans their records.
#pragma once

#include "model/anchor.h"
#include "task/task.h"

namespace autotune::graph {

struct Group {
  Anchor anchor;
  Nodes followers;           // in the graph's order
  ValueId output = kAbsent;  // the one value that is read outside the group
  Task task;

  // The anchor's and the followers.
  Nodes nodes() const;
  // The node in whose place the group can run.
  const Operation* last() const;
};

// It points into the graph.
struct Partition {
  std::vector<Group> groups;     // in the order of their last nodes
  std::vector<Skipped> skipped;  // the nodes that hold a reduction and are in no group
};

// The extents that vary, then the scalar inputs that count as sizes.
OpenSizes all_sizes(const Graph& graph);

// `layout` is that of images.
Partition partition(const Graph& graph, Layout layout);

}  // namespace autotune::graph
