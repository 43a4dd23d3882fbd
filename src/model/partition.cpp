#include "model/partition.h"

#include <algorithm>

#include "model/anchors.h"
#include "model/fusion.h"
#include "model/spelled_out.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace autotune::graph {
namespace {

std::string dtype_of(const Dataflow& flow, const Draft& draft) {
  const ElementType type = flow[draft.operands.front().value].type;
  if (type != ElementType::kFloat32 && type != ElementType::kFloat16 && type != ElementType::kBfloat16)
    throw InputError("there are no kernels for " + name_of(type));
  return name_of(type);
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, Layout layout) : graph_(graph), flow_(graph), layout_(layout) {}

  Partition run() && {
    // Anchors of several nodes are claimed first, or their pieces would fuse into what comes before them.
    // The search goes backwards, so that of two which overlap the longer is found.
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (is_work(*node) && !claimed_.contains(&*node)) claim_spelled_out(*node);
    }
    for (const Node& node : graph_.nodes) {
      throw_if_interrupted();
      const auto found = spelled_out_.find(&node);
      if (found == spelled_out_.end() && (claimed_.contains(&node) || !is_work(node))) continue;
      try {
        if (found != spelled_out_.end()) {
          complete(node, std::move(found->second));
        } else if (holds_reduction(node)) {
          complete(node, anchor_of(flow_, node, layout_));
        }
      } catch (const InputError& error) {
        result_.skipped.push_back({node.name, node.op, error.what()});
      }
    }
    std::ranges::sort(result_.groups, {}, [](const Group& group) { return group.nodes.back(); });
    return std::move(result_);
  }

 private:
  // What is calculated from constants alone is no part of a run.
  bool is_work(const Node& node) const {
    return node.repeat > 0 && std::ranges::any_of(node.outputs, [&](ValueId output) {
             return output != kAbsent && !flow_[output].constant;
           });
  }

  void claim_spelled_out(const Node& last) {
    std::optional<Draft> draft = spelled_out_anchor(flow_, last, layout_);
    const auto is_claimed = [&](const Node* node) { return claimed_.contains(node); };
    if (!draft || std::ranges::any_of(draft->nodes, is_claimed)) return;
    claimed_.insert(draft->nodes.begin(), draft->nodes.end());
    const Node* anchor =
        *std::ranges::find_if(draft->nodes, [](const Node* node) { return holds_reduction(*node); });
    spelled_out_.emplace(anchor, std::move(*draft));
  }

  void complete(const Node& anchor, Draft draft) {
    draft.anchor = &anchor;
    if (!is_quantized(anchor)) {
      draft.spelling.set("dtype", dtype_of(flow_, draft));
      fuse_followers(draft, flow_, claimed_);
    }
    draft.task = make_task(draft.spelling.set("epilogue", draft.epilogue));
    draft.task.count = anchor.repeat;
    std::ranges::sort(draft.nodes);
    draft.nodes.erase(std::ranges::unique(draft.nodes).begin(), draft.nodes.end());
    claimed_.insert(draft.nodes.begin(), draft.nodes.end());
    result_.groups.push_back(std::move(draft));
  }

  const Graph& graph_;
  Dataflow flow_;
  Layout layout_;
  Claimed claimed_;
  std::map<const Node*, Draft> spelled_out_;  // by one of the nodes that reduce
  Partition result_;
};

}  // namespace

bool is_quantized(const Node& node) {
  return is_any(node, {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"});
}

Partition partition(const Graph& graph, Layout layout) { return Partitioner(graph, layout).run(); }

}  // namespace autotune::graph
