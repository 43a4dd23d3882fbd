// The driver stand-in's graphs. Of nodes that are not ordered, the later one runs first.
#include <algorithm>
#include <fstream>

#include "driver.h"
#include "orders.h"

// These names are for the first form of a node's parameters, which is the only one in CUDA 11.
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams

using namespace stand_in;

struct CUgraphNode_st {
  size_t position = 0;
  std::vector<size_t> after;
  Operation operation;
  CUevent event = nullptr;  // to record instead
  bool is_enabled = true;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st {
  std::vector<CUgraphNode_st> nodes;
  std::vector<std::weak_ptr<CUgraphNode_st>> originals;
  SharedWork last_launch;
};

namespace {

CUresult add_node(CUgraphNode* added, CUgraph graph, std::span<const CUgraphNode> after,
                  CUgraphNode_st node) {
  for (CUgraphNode earlier : after) {
    if (earlier == nullptr || earlier->position >= graph->nodes.size() ||
        graph->nodes[earlier->position].get() != earlier)
      return CUDA_ERROR_INVALID_VALUE;
    node.after.push_back(earlier->position);
  }
  node.position = graph->nodes.size();
  *added = graph->nodes.emplace_back(std::make_shared<CUgraphNode_st>(std::move(node))).get();
  return CUDA_SUCCESS;
}

void note(const char* deed, const CUgraphExec_st& graph) {
  const auto is_kernel = [](const CUgraphNode_st& node) { return node.operation.is_kernel; };
  std::ofstream(folder() + "/graphs", std::ios::app)
      << deed << ' ' << std::ranges::count_if(graph.nodes, is_kernel) << '\n';
}

bool has_kernel(const CUgraphExec_st& graph, CUgraphNode node) {
  const auto is_it = [&](const std::weak_ptr<CUgraphNode_st>& original) {
    return original.lock().get() == node;
  };
  return node != nullptr && std::ranges::any_of(graph.originals, is_it) && node->operation.is_kernel;
}

SharedWork work_of(const CUgraphExec_st& graph, SharedWork before) {
  const auto start = std::make_shared<Work>(Work{{graph.last_launch, std::move(before)}});
  std::vector<SharedWork> all{start};
  for (const CUgraphNode_st& node : graph.nodes) {
    std::vector<SharedWork> after{start};
    for (const size_t earlier : node.after) after.push_back(all[1 + earlier]);
    const auto run = node.is_enabled ? node.operation.run : nullptr;
    all.push_back(node.event != nullptr ? record_event(node.event, std::move(after))
                                        : std::make_shared<Work>(Work{std::move(after), run}));
  }
  return std::make_shared<Work>(Work{std::move(all)});
}

}  // namespace

void stand_in::append_node(CUgraph graph, Operation operation) {
  CUgraphNode last = graph->nodes.empty() ? nullptr : graph->nodes.back().get();
  add_node(&last, graph, {&last, last != nullptr ? 1U : 0U}, {.operation = std::move(operation)});
}

extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return unless(context_status(), [&] { *graph = new CUgraph_st; });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return unless(context_status(), [&] { delete graph; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1* launch) {
  Operation operation;
  return unless(make_launch(*launch, operation),
                [&] { return add_node(node, graph, {after, count}, {.operation = std::move(operation)}); });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                                   size_t numDependencies, CUevent event) {
  return unless(context_status(), [&] {
    return add_node(phGraphNode, hGraph, {dependencies, numDependencies}, {.event = event});
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  if (flags != 0) give_up("no flag of a graph is imitated");
  return unless(context_status(), [&] {
    *executable = new CUgraphExec_st{.originals = {graph->nodes.begin(), graph->nodes.end()}};
    for (const auto& node : graph->nodes) (*executable)->nodes.push_back(*node);
    note("made", **executable);
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1* launch) {
  if (!has_kernel(*executable, node)) return CUDA_ERROR_INVALID_VALUE;
  return make_launch(*launch, executable->nodes[node->position].operation);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
  if (!has_kernel(*executable, node)) return CUDA_ERROR_INVALID_VALUE;
  executable->nodes[node->position].is_enabled = is_enabled != 0;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return unless(context_status(), [&] { delete executable; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return submit_work(stream, [&](SharedWork before) {
    note("launched", *executable);
    return executable->last_launch = work_of(*executable, std::move(before));
  });
}

}  // extern "C"
