#include "provider/fused_node.h"

#include <set>

#include "parts/node_rules.h"

namespace autotune::provider {

bool is_compiled_ahead(const ReadGraph& read, const parts::NodeList& nodes, const Session& session) {
  const graph::SourceGraph& graph = read.piece.model.graph;
  std::set<std::string_view> inner{""};
  const auto is_reliable = [&](const std::string& name) {
    if (!parts::declared_elements(graph, name)) return false;
    return read.values.at(name).IsConstantInitializer() ? !session.replaces(name)
                                                        : read.checked_inputs.contains(name);
  };
  for (const size_t node : nodes) {
    for (const std::string& name : graph.nodes[node].inputs) {
      if (inner.insert(name).second && !is_reliable(name)) return false;
    }
    inner.insert(graph.nodes[node].outputs.begin(), graph.nodes[node].outputs.end());
  }
  return parts::deciding_values(graph, nodes).empty();
}

FusedNode::FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, bool is_ahead, Session& session)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION}, session_(session) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of_doing([&] { static_cast<FusedNode*>(self)->compute(context); });
  };

  ReadGraph read = read_graph(graph);
  graph::SourceGraph& source = read.piece.model.graph;
  std::set<std::string> constants;
  for (const graph::Value& initializer : source.initializers) constants.insert(initializer.name);
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = inputs[i].GetName();
    if (constants.contains(name)) {
      constants_[name] = i;
    } else {
      source.inputs.push_back(source.declared.at(name));
      inputs_.push_back(i);
    }
  }
  source.outputs.clear();
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) source.outputs.push_back(output.GetName());

  if (!is_ahead) {
    piece_ = std::move(read.piece);
    return;
  }
  read.piece.constants = constants_of(read);
  part_ = std::make_unique<parts::Part>(std::move(read.piece), session);
  part_->compile_ahead();
}

parts::Part& FusedNode::part_in(const Ort::KernelContext& context) {
  std::call_once(has_part_, [&] {
    if (part_ != nullptr) return;
    const api::HostGuard guard;
    for (const auto& [name, input] : constants_) piece_.constants[name] = bytes_of(context.GetInput(input));
    part_ = std::make_unique<parts::Part>(std::move(piece_), session_);
  });
  return *part_;
}

void FusedNode::compute(OrtKernelContext* context) {
  const Ort::KernelContext kernel(context);
  std::vector<api::ArrayView> inputs;
  inputs.reserve(inputs_.size());
  for (const size_t input : inputs_) {
    const Ort::ConstValue tensor = kernel.GetInput(input);
    inputs.push_back({tensor.GetTensorRawData(), shape_of(tensor)});
  }
  const auto allocate = [&](size_t output, std::span<const int64_t> shape) {
    return kernel.GetOutput(output, shape.data(), shape.size()).GetTensorMutableRawData();
  };
  const autotune_threads threads = session_.threads_of(context);
  part_in(kernel).run({inputs, allocate, &threads});
}

}  // namespace autotune::provider
