#include "model/partition.h"

#include <algorithm>
#include <map>

#include "model/anchors.h"
#include "model/fusion.h"
#include "model/spelled_out.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "task/dim_spelling.h"

namespace autotune::graph {
namespace {

std::string task_type(const Dataflow& flow, const Anchor& anchor) {
  if (anchor.reads_bytes) return name_of(flow[anchor.operands[0].value].type);
  const ElementType type = flow[anchor.output].type;
  if (type != DType::kFloat32 && type != DType::kFloat16 && type != DType::kBFloat16)
    throw InputError("there are no tasks in " + name_of(type));
  return name_of(type);
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, Layout layout)
      : graph_(graph), flow_(graph), sizes_(all_sizes(graph)), layout_(layout) {}

  Partition run() && {
    // Anchors of several nodes are claimed first, or their pieces would fuse into what comes before them.
    // The search goes backwards, so that of two which overlap the longer is found.
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (is_work(*node) && !claimed_.contains(&*node)) claim_spelled_out(*node);
    }
    for (const Operation& node : graph_.nodes) {
      throw_if_interrupted();
      const auto found = spelled_out_.find(&node);
      if (found == spelled_out_.end() && (claimed_.contains(&node) || !is_work(node))) continue;
      try {
        if (found != spelled_out_.end()) {
          complete(std::move(found->second));
        } else if (holds_reduction(node)) {
          complete(anchor_of(flow_, node, layout_));
        }
      } catch (const InputError& error) {
        result_.skipped.push_back({node.name, node.written_op(), error.what()});
      }
    }
    std::ranges::sort(result_.groups, {}, &Group::last);
    return std::move(result_);
  }

 private:
  // What is calculated from constants alone is no part of a run.
  bool is_work(const Operation& node) const {
    return node.repeat > 0 && std::ranges::any_of(node.outputs, [&](ValueId output) {
             return output != kAbsent && !flow_[output].constant;
           });
  }

  void claim_spelled_out(const Operation& last) {
    const std::optional<Anchor> anchor = spelled_out_anchor(flow_, last, layout_);
    const auto is_claimed = [&](const Operation* node) { return claimed_.contains(node); };
    if (!anchor || std::ranges::any_of(anchor->nodes, is_claimed)) return;
    claimed_.insert(anchor->nodes.begin(), anchor->nodes.end());
    spelled_out_.emplace(anchor->node, *anchor);
  }

  void complete(Anchor anchor) {
    Group group{.output = anchor.output};
    group.anchor = std::move(anchor);
    Json spelling = group.anchor.spelling;
    if (spelling.find("dtype") == nullptr) spelling.set("dtype", task_type(flow_, group.anchor));
    spelling.set("epilogue", add_followers(group, flow_, claimed_));
    declare_sizes(spelling, sizes_, graph_.typical);
    group.task = make_task(spelling);
    group.task.count = group.anchor.node->repeat;
    for (const Operation* node : group.nodes()) claimed_.insert(node);
    result_.groups.push_back(std::move(group));
  }

  const Graph& graph_;
  Dataflow flow_;
  OpenSizes sizes_;
  Layout layout_;
  Claimed claimed_;
  std::map<const Operation*, Anchor> spelled_out_;  // by one of the nodes that reduce
  Partition result_;
};

}  // namespace

Nodes Group::nodes() const {
  Nodes all = anchor.nodes;
  all.insert(all.end(), followers.begin(), followers.end());
  return all;
}

const Operation* Group::last() const {
  return followers.empty() ? std::ranges::max(anchor.nodes) : followers.back();
}

OpenSizes all_sizes(const Graph& graph) {
  OpenSizes sizes = graph.sizes;
  for (const ScalarSize& scalar : graph.scalar_sizes) sizes.push_back(scalar.size);
  return sizes;
}

Partition partition(const Graph& graph, Layout layout) { return Partitioner(graph, layout).run(); }

}  // namespace autotune::graph
