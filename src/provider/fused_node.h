// The node that stands for a part in ONNX Runtime's graph.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "parts/part.h"
#include "provider/graph_reader.h"
#include "provider/session.h"

namespace autotune::provider {

class FusedNode final : public OrtNodeComputeInfo {
 public:
  FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, Session& session);

 private:
  void compute(OrtKernelContext* context);
  parts::Part& part_in(const Ort::KernelContext& context);

  Session& session_;
  std::vector<size_t> inputs_;  // the piece's, among the node's
  // Only a call shows the constants that count, since a session's own may replace the graph's. So nothing is
  // compiled before the first, and ONNX Runtime keeps them in place.
  std::map<std::string, size_t> constants_;
  parts::Piece piece_;
  std::once_flag has_part_;
  std::unique_ptr<parts::Part> part_;
};

}  // namespace autotune::provider
