// Small networks with seeded weights, for tests that arrange one model in several ways.
#pragma once

#include <doctest/doctest.h>

#include <cmath>

#include "common/compiled_models.h"
#include "support/seeded.h"

namespace autotune::small_models {

// A model under construction. Each method adds nodes, and returns the name of their result.
struct Net {
  std::string input(const graph::Ints& shape, const onnx_builder::Names& sizes = {}) {
    const std::string name = values(shape, 1, false);
    data[name].sizes = sizes;
    return name;
  }

  std::string values(const graph::Ints& shape, double scale, bool is_constant = true) {
    std::vector<float> numbers(product_of(dims_of(shape)).fixed());
    fill_seeded(numbers, {data.size() + 1, static_cast<float>(-scale), static_cast<float>(scale)});
    const std::string name = "data" + std::to_string(data.size());
    data[name] = {shape, numbers, is_constant};
    return name;
  }

  std::string add(const std::string& op, const onnx_builder::Names& inputs,
                  const onnx_builder::Bytes& attributes = {}) {
    return nodes.emplace_back(NodeText{op, inputs, op + std::to_string(nodes.size()), attributes}).output;
  }

  std::string conv(const std::string& x, int64_t from, int64_t to, int64_t taps, int64_t stride = 1,
                   int64_t groups = 1, int64_t dilation = 1, std::optional<int64_t> padding = {}) {
    const int64_t pad = padding.value_or(taps / 2 * dilation);
    const double scale = 2 / std::sqrt(static_cast<double>(from * taps * taps) / static_cast<double>(groups));
    return add(
        "Conv", {x, values({to, from / groups, taps, taps}, scale), values({to}, 1)},
        onnx_builder::ints("strides", {stride, stride}) + onnx_builder::ints("pads", {pad, pad, pad, pad}) +
            onnx_builder::ints("dilations", {dilation, dilation}) + onnx_builder::integer("group", groups));
  }

  std::string dense(const std::string& x, int64_t from, int64_t to) {
    return add("MatMul", {x, values({from, to}, 2 / std::sqrt(static_cast<double>(from)))});
  }

  model::Model model(const onnx_builder::Names& outputs, const std::vector<std::string>& ranges = {}) const {
    return model_of(nodes, data, outputs, {.model = graph::parse_model_options({}, ranges, {})});
  }

  DataByName data;
  std::vector<NodeText> nodes;
};

inline model::Tuning on_two_threads(const model::Model& model) {
  Target target = detect_host(1).target;
  target.threads = 2;
  return model::tuning_for(model.workload, target, {Standings(), {}}, Rounding::kChecked);
}

inline void check_alike(const std::vector<Data>& found, const std::vector<Data>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(found[i].shape == expected[i].shape);
    int64_t wrong = 0;
    for (int64_t e = 0; e < expected[i].elements.size(); ++e) {
      const double truth = expected[i].elements.number(e);
      wrong += std::abs(found[i].elements.number(e) - truth) <= 3e-4 * (1 + std::abs(truth)) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

// The net's data, with its inputs' open axes cut to this length.
inline DataByName shortened(const Net& net, int64_t length) {
  DataByName data = net.data;
  for (auto& [name, given] : data) {
    for (size_t axis = 0; axis < given.sizes.size(); ++axis) {
      if (!given.sizes[axis].empty()) given.shape[axis] = length;
    }
    std::vector<float> numbers = given.elements.floats();
    numbers.resize(product_of(dims_of(given.shape)).fixed());
    given.elements = numbers;
  }
  return data;
}

}  // namespace autotune::small_models
