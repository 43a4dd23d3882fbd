// Imports models that a test has built.
#pragma once

#include <string>

#include "common/onnx_builder.h"
#include "common/refusal.h"
#include "common/temp_dir.h"
#include "onnx/import.h"

namespace autotune::graph {

using namespace onnx_builder;

struct Importer {
  Graph operator()(const Bytes& bytes, const ModelOptions& options = {}) const {
    save(path, bytes);
    return import_onnx(path, options);
  }
  void refuses(const Bytes& bytes, std::initializer_list<const char*> parts,
               const ModelOptions& options = {}) const {
    check_refusal([&] { (*this)(bytes, options); }, path + ": ", parts);
  }

  TempDir folder;
  std::string path = folder.file("model.onnx");
};

inline std::string output_shape(const Graph& graph) {
  const Value& output = graph[graph.outputs.at(0)];
  return output.shape ? list_text(*output.shape) : "unknown";
}

inline std::string ops_of(const Graph& graph) {
  std::string ops;
  for (const Operation& node : graph.nodes) ops += (ops.empty() ? "" : " ") + node.op;
  return ops;
}

}  // namespace autotune::graph
