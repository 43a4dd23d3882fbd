#include "provider/execution_provider.h"

#include <fmt/core.h>

#include "api/host_guard.h"
#include "provider/fused_node.h"
#include "support/text.h"

namespace autotune::provider {
namespace {

std::string title_of(Ort::ConstGraph graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  if (parent == nullptr) return "the model";
  return printable(
      fmt::format("the body '{}' of {} '{}'", graph.GetName(), parent.GetOperatorType(), parent.GetName()));
}

// Any other node that has a body may be a function, which ONNX Runtime inlines later, and then finds our node
// unknown. It does not tell what encloses a body's node, which is why there is the option "bodies".
bool is_control_flow(Ort::ConstNode node) {
  return node.GetDomain().empty() && is_among(node.GetOperatorType(), {"If", "Loop", "Scan"});
}

}  // namespace

ExecutionProvider::ExecutionProvider(const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION}, session_(options, logger) {
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of_doing(
        [&] { static_cast<ExecutionProvider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** made, OrtNode**) noexcept {
    return status_of_doing(
        [&] { static_cast<ExecutionProvider*>(self)->compile({graphs, count}, nodes, made); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** made, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(made, count)) delete static_cast<FusedNode*>(node);
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    return status_of_doing([&] { static_cast<ExecutionProvider*>(self)->session_.end_run(); });
  };
}

void ExecutionProvider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
  compiled_ahead_.clear();
  if (graph.GetParentNode() != nullptr &&
      !(session_.takes_bodies() && is_control_flow(graph.GetParentNode())))
    return;
  const api::HostGuard guard;
  const ReadGraph read = read_graph(graph);
  const graph::SourceGraph& source = read.piece.model.graph;
  const parts::Claims claims = claims_on(read.piece.model, session_.take(), read.excluded);
  for (const parts::NodeList& part : claims.parts) {
    // The tasks that are met are worked out later, from the constants too.
    const bool is_ahead = session_.met_tasks() == nullptr && is_compiled_ahead(read, part, session_);
    std::vector<const OrtNode*> nodes;
    for (const size_t node : part) {
      nodes.push_back(read.nodes[node]);
      if (is_ahead) compiled_ahead_.insert(read.nodes[node].GetId());
    }
    const OrtNodeFusionOptions options{ORT_API_VERSION, is_ahead};
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
  }
  if (!session_.explains() || source.nodes.empty()) return;
  std::string lines = explanation_of(source, claims);
  lines.pop_back();
  session_.explain(
      fmt::format("{} has {}\n{}", title_of(graph), counted(std::ssize(source.nodes), "node"), lines));
}

void ExecutionProvider::compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes,
                                OrtNodeComputeInfo** made) {
  const api::HostGuard guard;
  std::vector<std::unique_ptr<FusedNode>> fused;
  for (size_t i = 0; i < graphs.size(); ++i) {
    const Ort::ConstGraph graph(graphs[i]);
    const bool is_ahead = compiled_ahead_.contains(graph.GetNodes().at(0).GetId());
    fused.push_back(std::make_unique<FusedNode>(graph, Ort::ConstNode(nodes[i]), is_ahead, session_));
  }
  for (std::unique_ptr<FusedNode>& node : fused) *made++ = node.release();
}

}  // namespace autotune::provider
