// Walks a SourceModel and lays its nested graphs and functions out as one Graph.
//
// flattener.cpp has names, plain nodes and calls; control_flow.cpp has If, Loop, Scan and sequences.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/graph_builder.h"
#include "onnx/inputs.h"
#include "onnx/source.h"

namespace autotune::graph {

class Flattener {
 public:
  Flattener(const SourceModel& model, Sizes& sizes, Folder& folder, std::vector<Equality>& equalities)
      : model_(model), out_(sizes, folder, equalities) {}

  // Once only. Throws InputError.
  Graph flatten(const BoundInputs& inputs);

 private:
  using Ids = std::vector<ValueId>;

  struct Scope {
    const SourceGraph& graph;
    const Scope* outer;  // null for a function, which sees nothing outside
    int64_t opset;
    std::string prefix;                 // of names: the calls that led here
    const SourceAttributes* arguments;  // of the innermost call
    std::unordered_map<std::string, ValueId> names;
  };

  // A node with its names looked up. `node` has the plain attributes, and no outputs yet.
  struct ResolvedNode {
    const SourceNode& source;
    const Scope& scope;
    SourceAttributes attributes;
    Operation node;

    const SourceGraph& subgraph(const std::string& attribute) const;
  };

  struct LoopBody {
    Ids results;
    size_t first_node;
  };

  Ids add_graph(Scope scope);
  Ids add_subgraph(const ResolvedNode& resolved, const SourceGraph& graph, const Ids& inputs);
  static ValueId find(const Scope& scope, const std::string& name);
  static ResolvedNode resolve(const SourceNode& source, const Scope& scope);
  Ids add_node(const SourceNode& source, const Scope& scope);
  Ids add_resolved(ResolvedNode resolved);
  std::optional<Ids> add_trivial(ResolvedNode& resolved);
  Ids add_operator(ResolvedNode resolved);
  Ids add_call(const ResolvedNode& resolved, const SourceFunction& function);
  Ids new_outputs(const ResolvedNode& resolved);
  void explain(const ResolvedNode& resolved, const Ids& outputs, GraphBuilder::Failure failure);
  std::optional<Shape> closed_shape(const Scope& scope, const std::string& name) const;
  std::string use_stored_shape(const Scope& scope, const std::string& name, ValueId id);
  void learn_dims(const Scope& scope, const std::string& name, ValueId id);
  std::optional<double> scalar(ValueId id) { return id == kAbsent ? std::nullopt : out_[id].scalar(); }

  Ids add_if(ResolvedNode resolved);
  Ids add_if_on_sizes(const ResolvedNode& resolved, const Expr& condition);
  Ids add_branch(const ResolvedNode& resolved, const std::string& side);
  Ids add_undecided_if(ResolvedNode resolved);
  std::optional<Shape> merged_shape(Operation& node, ValueId output, ValueId a, ValueId b);
  void note_both_branches(const Operation& node, size_t first_node, std::string_view state);
  Ids add_loop(ResolvedNode resolved);
  Ids add_scan(ResolvedNode resolved);
  LoopBody add_body(const ResolvedNode& resolved, const Ids& inputs);
  Ids end_loop(ResolvedNode resolved, const LoopBody& body, const Ids& initial, int64_t trips,
               const Ints& stacking_axes);
  std::optional<Ids> add_sequence_node(const ResolvedNode& resolved);
  Ids split_into_sequence(const ResolvedNode& resolved);
  Ids concat_sequence(const ResolvedNode& resolved, Ids elements);

  const SourceModel& model_;
  GraphBuilder out_;
  std::map<std::string, Dim> dims_;
  std::map<ValueId, Ids> sequences_;  // those whose elements are known
  std::vector<const SourceFunction*> calls_;
  int depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace autotune::graph
