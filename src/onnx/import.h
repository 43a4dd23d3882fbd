// From an ONNX file to a Graph.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "onnx/source.h"

namespace autotune::graph {

// The values that the user allows an extent, both ends included.
struct ExtentRange {
  int64_t least;
  int64_t most;

  ExtentRange(int64_t only = 0) : least(only), most(only) {}
  ExtentRange(int64_t least, int64_t most) : least(least), most(most) {}
  bool is_fixed() const { return least == most; }
  bool operator==(const ExtentRange&) const = default;
};
using ShapeRange = std::vector<ExtentRange>;
inline ShapeRange exactly(const Ints& shape) { return {shape.begin(), shape.end()}; }

// What the user says of a model's open shapes.
struct ModelOptions {
  std::map<std::string, ShapeRange> shapes;  // by input
  std::map<std::string, ExtentRange> dims;   // by the name of an open dimension or of a data-dependent size
  std::map<std::string, double> values;      // by input of one element
  std::map<std::string, Literal> arrays;     // by input, likewise fixed
  // Those that --input gave, not --shape. They fix only the dimensions that have no range.
  std::set<std::string> shapes_from_files;
  TypicalSizes typical;
  std::vector<std::string> earlier_flags;  // of a log's last run; see earlier_sizes.h
  bool trusts_names = false;               // one that an input repeats is one size, even on its first axis

  bool has_ranges() const;
};

// From the texts of --shape (INPUT=1x3x32..960x224), --dim (NAME=N or NAME=1..512), --value (INPUT=16000) and
// --typical (NAME=16,128). Throws InputError.
ModelOptions parse_model_options(std::span<const std::string> shapes, std::span<const std::string> dims,
                                 std::span<const std::string> values,
                                 std::span<const std::string> typical = {});

// An error that names the node which is to blame.
struct NodeError : InputError {
  NodeError(std::string node, const std::string& message, std::string hint)
      : InputError(message, std::move(hint)), node(std::move(node)) {}

  std::string node;
};

// Throws InputError.
Graph import_model(const SourceModel& model, const ModelOptions& options = {});

// "-" is standard input. These throw InputError, whose message starts with the path.
SourceModel read_onnx(const std::string& path);
Graph import_onnx(const std::string& path, const SourceModel& model, const ModelOptions& options);
Graph import_onnx(const std::string& path, const ModelOptions& options = {});

}  // namespace autotune::graph
