// The provider of one session: it claims parts of each graph, and makes their nodes.
#pragma once

#include <set>
#include <string>

#include "provider/session.h"

namespace autotune::provider {

class ExecutionProvider final : public OrtEp {
 public:
  ExecutionProvider(Settings settings, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes, OrtNodeComputeInfo** made);

  Session session_;
  // The parts of the graph that was last claimed whose constants ONNX Runtime will free, by a value of each.
  std::set<std::string> compiled_ahead_;
};

}  // namespace autotune::provider
