// From ONNX Runtime's graph to a Piece.
#pragma once

#include <vector>

#include "parts/claims.h"
#include "provider/ort.h"

namespace autotune::provider {

struct ReadGraph {
  // With the graph's outputs, but no inputs and no constants' bytes. What a node's subgraphs read from
  // outside is among its inputs.
  parts::Piece piece;
  std::vector<Ort::ConstNode> nodes;                  // as the piece has them
  std::map<std::string, Ort::ConstValueInfo> values;  // by name
  std::set<std::string> checked_inputs;               // whose shapes ONNX Runtime checks in each run
  parts::Reasons excluded;                            // for what a Piece cannot show
};

ReadGraph read_graph(Ort::ConstGraph graph);

// These last until the call that gave the graph returns.
api::ConstantViews constants_of(const ReadGraph& read);

}  // namespace autotune::provider
