#include "provider/fused_node.h"

#include <set>

namespace autotune::provider {

FusedNode::FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, Session& session)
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
  piece_ = std::move(read.piece);
}

parts::Part& FusedNode::part_in(const Ort::KernelContext& context) {
  std::call_once(has_part_, [&] {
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
