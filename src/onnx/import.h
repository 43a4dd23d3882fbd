// From an ONNX file to a Graph.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "onnx/graph.h"

namespace autotune::graph {

// What the user says of a model's open shapes.
struct ModelOptions {
  std::map<std::string, Shape> shapes;      // by input
  std::map<std::string, int64_t> dims;      // by the name of an open dimension or of a data-dependent size
  std::map<std::string, double> values;     // by input of one element
  std::map<std::string, Literal> arrays;    // by input, likewise fixed
  std::set<std::string> shapes_from_files;  // for messages: those that --input gave, not --shape
};

// From the texts of --shape (INPUT=1x3x224x224), --dim (NAME=N) and --value (INPUT=16000). Throws InputError.
ModelOptions parse_model_options(std::span<const std::string> shapes, std::span<const std::string> dims,
                                 std::span<const std::string> values);

// "-" is standard input. Throws InputError, whose message starts with the path.
Graph import_onnx(const std::string& path, const ModelOptions& options = {});

}  // namespace autotune::graph
