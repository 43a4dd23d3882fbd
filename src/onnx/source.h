// A model as its file has it: values by name, nested graphs, open shapes, any opset. Free of protobuf.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

struct DeclaredDim {
  std::optional<int64_t> extent;
  std::string name;  // of an open one; may be empty
};

// What the file says of a value.
struct Declared {
  std::string name;
  ElementType type;
  std::optional<std::vector<DeclaredDim>> dims;
  bool is_tensor = true;  // and not a sequence, a map or an optional
};

struct SourceGraph;

struct SourceAttribute {
  struct Reference {  // to an attribute of the enclosing function's call
    std::string name;
  };
  std::variant<Attribute, Value, std::shared_ptr<const SourceGraph>, Reference> value;
};
using SourceAttributes = std::map<std::string, SourceAttribute, std::less<>>;

struct SourceNode {
  std::string op;
  std::string domain;
  std::string overload;
  std::string name;
  std::vector<std::string> inputs;  // an empty name is an absent one
  std::vector<std::string> outputs;
  SourceAttributes attributes;
};

struct SourceGraph {
  std::vector<Declared> inputs;  // an input may have an initializer too
  std::vector<Value> initializers;
  std::vector<SourceNode> nodes;
  std::vector<std::string> outputs;
  std::map<std::string, Declared> declared;  // the outputs and the stored value_info
  std::vector<std::string> captures;         // what it reads of enclosing graphs
};

struct SourceFunction {
  SourceGraph body;
  SourceAttributes defaults;
  std::optional<int64_t> opset;
};

struct SourceModel {
  std::string name;
  int64_t opset = 1;  // of ONNX's own domain
  SourceGraph graph;
  std::map<std::string, SourceFunction> functions;  // by qualified_op
  // Where ONNX Runtime departs from ONNX's reference, in Resize and ReduceMean, it is followed.
  bool reads_as_onnx_runtime = false;
};

// Gives a constant of a readable type its data, which `read` yields as a file stores it.
void attach_bytes(Value& value, std::function<std::string()> read);
// The reverse, for one that has data.
Elements stored_elements(const Value& value);

// "Conv", "com.microsoft.Attention", "my.Block:overload".
std::string qualified_op(const std::string& domain, const std::string& op, const std::string& overload = {});

// The node's inputs and its subgraphs' captures.
std::vector<std::string> names_read_by(const SourceNode& node);

// Puts each node after those it reads, drops those that no output needs, and lists the captures. Subgraphs
// must have been put in order already. Throws InputError for a cycle or a name that is defined twice.
void put_in_order(SourceGraph& graph);

// These two see protobuf. The first throws InputError.
SourceModel read_model(const std::string& path, std::string bytes);
// Of a model with no subgraph and no function. An initializer that has no data is marked as external.
std::string write_model(const SourceModel& model);

}  // namespace autotune::graph
