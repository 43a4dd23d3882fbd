// The provider of one session: it claims parts of each graph, and makes their nodes.
#pragma once

#include "provider/session.h"

namespace autotune::provider {

class ExecutionProvider final : public OrtEp {
 public:
  ExecutionProvider(Settings settings, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes, OrtNodeComputeInfo** made);

  Session session_;
};

}  // namespace autotune::provider
