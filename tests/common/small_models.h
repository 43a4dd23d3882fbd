// Models from arrays and nodes, for tests: through the importer, as a user's would come.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "common/onnx_builder.h"
#include "common/temp_dir.h"
#include "ir/elements.h"
#include "ir/reference.h"
#include "model/affine.h"
#include "model/inputs.h"

namespace autotune::small_models {

struct Data {
  graph::Ints shape;
  Elements elements;
  bool is_constant = false;
  onnx_builder::Names sizes;  // of an input, by axis: the open size that it is, or an empty name
};
using DataByName = std::map<std::string, Data>;

struct NodeText {
  std::string op;
  onnx_builder::Names inputs;
  std::string output;
  onnx_builder::Bytes attributes;
};

inline int onnx_number(DType dtype) {
  // In the order of DType.
  constexpr int kNumbers[] = {1, 10, 16, 11, 3, 2, 5, 4, 6, 12, 7, 13, 9};
  return kNumbers[static_cast<int>(dtype)];
}

inline Data data_of(DType dtype, const graph::Ints& shape, const std::vector<double>& values,
                    bool is_constant = false) {
  std::string bytes(values.size() * size_of(dtype), '\0');
  for (size_t i = 0; i < values.size(); ++i)
    encode_one(dtype, values[i], reinterpret_cast<std::byte*>(bytes.data()) + i * size_of(dtype));
  return {shape, Elements(dtype, std::move(bytes)), is_constant};
}

// What the nodes read and do not make is taken from `data`. Throws InputError.
inline model::Model model_of(const std::vector<NodeText>& nodes, const DataByName& data,
                             const onnx_builder::Names& outputs, const ExtractOptions& options = {}) {
  namespace file = onnx_builder;
  file::Bytes graph;
  std::map<std::string, bool> is_made;
  for (const NodeText& node : nodes) {
    graph += file::node(node.op, node.inputs, {node.output}, node.attributes);
    for (const std::string& input : node.inputs) is_made.try_emplace(input, false);
    is_made[node.output] = true;
  }
  for (const auto& [name, made] : is_made) {
    if (made || name.empty()) continue;
    const Data& given = data.at(name);
    const int type = onnx_number(given.elements.dtype());
    file::Names dims;
    for (const int64_t extent : given.shape) dims.push_back(std::to_string(extent));
    for (size_t axis = 0; axis < given.sizes.size(); ++axis) {
      if (!given.sizes[axis].empty()) dims[axis] = given.sizes[axis];
    }
    graph += !given.is_constant
                 ? file::input(name, dims, type)
                 : file::block(5, file::numbers(1, given.shape) + file::number(2, type) +
                                      file::block(8, name) + file::block(9, *given.elements.bytes()));
  }
  for (const std::string& name : outputs) graph += file::output(name);
  static const TempDir folder;
  file::save(folder.file("model.onnx"), file::model(graph));
  return model::open_model(folder.file("model.onnx"), options);
}

// The outputs of a model of fixed shapes, with each step run by the reference evaluator.
inline std::vector<Data> evaluated(const model::Model& model, const DataByName& data) {
  std::vector<std::string> arrays;
  for (const model::Array& array : model.arrays)
    arrays.push_back(array.data ? *array.data : std::string(array.bytes().fixed(), '\0'));
  for (const model::Port& port : model.inputs) arrays[port.array] = *data.at(port.name).elements.bytes();
  for (const model::Step& step : model.steps) {
    TensorValues arguments(step.arrays.size());
    for (size_t id = 0; id < arguments.size(); ++id) {
      const Tensor& tensor = step.compute.tensors[id];
      if (tensor.is_argument()) arguments[id] = model::elements_of(tensor, arrays[step.arrays[id]]);
    }
    const Elements result =
        evaluate_reference(step.compute, arguments, 1, [] {}, {.rounds = true})[step.output()];
    const int size = size_of(result.dtype());
    int64_t position = 0;
    model::for_each_offset(step.compute.tensors[step.output()], [&](int64_t offset) {
      std::memcpy(&arrays[step.arrays[step.output()]][offset * size], result.element(position++), size);
    });
  }
  std::vector<Data> outputs;
  for (const model::Port& port : model.outputs)
    outputs.push_back({fixed(port.shape), {port.dtype, arrays[port.array]}});
  return outputs;
}

}  // namespace autotune::small_models
