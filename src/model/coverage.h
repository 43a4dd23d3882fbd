// What keeps a model from running, all of it at once, so that nobody mends one thing only to meet the next.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "support/error.h"

namespace autotune::model {

inline constexpr const char* kUseTheProvider =
    "run it with autotune's provider for ONNX Runtime (autotune.onnxruntime in Python), which compiles the "
    "rest";

// A node's name and its operator, as the file has them.
using NodeName = std::pair<std::string, std::string>;

// What `Obstacles` throws.
struct CannotCompile : InputError {
  CannotCompile(std::vector<std::string> reasons, std::string cure, std::set<NodeName> nodes);

  std::vector<std::string> reasons;  // printable
  std::set<NodeName> nodes;          // those that are to blame
};

class Obstacles {
 public:
  // Those that show without lowering anything.
  explicit Obstacles(const graph::Graph& graph);

  void add(const graph::Operation& node, const std::string& reason);
  // Throws CannotCompile with the whole list, unless it is empty.
  void refuse_if_any() const;

 private:
  void check(const graph::Graph& graph, const graph::Operation& node);

  std::map<std::string, std::vector<std::string>> nodes_;  // by what is wrong with them
  std::set<NodeName> blamed_;
  std::set<std::string> others_;
  std::set<std::string> cures_;
  bool depends_on_data_ = false;
};

bool has_shapes(const graph::Graph& graph, const std::vector<graph::ValueId>& values);

// The graph's inputs on which a shape or a branch depends.
std::set<std::string> deciding_inputs(const graph::Graph& graph);

}  // namespace autotune::model
