// The provider of one session: it claims parts of each graph, and makes their nodes.
#pragma once

#include <set>

#include "provider/session.h"

namespace autotune::provider {

class ExecutionProvider final : public OrtEp {
 public:
  ExecutionProvider(const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes, OrtNodeComputeInfo** made);

  Session session_;
  // Of the graph that was claimed last: the ids of the nodes whose constants ONNX Runtime will free.
  std::set<size_t> compiled_ahead_;
};

}  // namespace autotune::provider
