// The node that stands for a part in ONNX Runtime's graph.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "parts/part.h"
#include "provider/graph_reader.h"
#include "provider/session.h"

namespace autotune::provider {

// ONNX Runtime checks the shapes of a model's own inputs, but takes any other value's on trust. So only a
// part that reads nothing else is known to need its constants just once, and lets ONNX Runtime free them.
bool is_compiled_ahead(const ReadGraph& read, const parts::NodeList& nodes, const Session& session);

class FusedNode final : public OrtNodeComputeInfo {
 public:
  FusedNode(Ort::ConstGraph graph, Ort::ConstNode node, bool is_ahead, Session& session);

 private:
  void compute(OrtKernelContext* context);
  parts::Part& part_in(const Ort::KernelContext& context);

  Session& session_;
  std::vector<size_t> inputs_;  // the piece's, among the node's
  // A part that is compiled at its first call finds its constants there, and ONNX Runtime keeps them in
  // place.
  std::map<std::string, size_t> constants_;
  parts::Piece piece_;
  std::once_flag has_part_;
  std::unique_ptr<parts::Part> part_;
};

}  // namespace autotune::provider
