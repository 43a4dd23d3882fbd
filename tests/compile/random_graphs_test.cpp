// A model as compiled, with all its fusion, gives what its nodes give one at a time in the reference
// evaluator.
//
// The answers must be equal, so a graph leaves no room for the licences: floats enter a product or a sum only
// if they are small multiples of 1/16, NaN or infinite, and a function such as exp only ends a graph.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <cmath>
#include <cstdlib>

#include "common/compiled_models.h"
#include "common/rounds.h"
#include "compile/listing.h"
#include "model/layouts.h"
#include "support/arithmetic.h"
#include "support/seeded.h"

namespace autotune::small_models {
namespace {

using Shape = graph::Ints;
using onnx_builder::integer;
using onnx_builder::ints;

class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : random_(seed) {
    const Shape shape = {random_.between(1, 2), pick<int64_t>({1, 3, 8, 17}), random_.between(1, 4),
                         pick<int64_t>({1, 2, 5, 16})};
    made_.push_back(fresh(chance(0.5) ? DType::kFloat32 : any_type(), shape, false));
    for (const auto wanted = static_cast<size_t>(random_.between(3, 9)); nodes.size() < wanted;) {
      const std::string x = chance(0.8) ? made_.back() : pick(made_);
      if (const std::optional<NodeText> node = chance(nodes.empty() ? 0.8 : 0.2) ? reducing(x)
                                               : chance(0.8)                     ? elementwise(x)
                                                                                 : moving(x)) {
        add(*node);
      }
    }
    if (type(made_.back()) == DType::kFloat32 && chance(0.3)) {
      add({pick<std::string>({"Exp", "Sigmoid", "Tanh", "Softplus", "Log"}), {made_.back()}});
      inexact = made_.back();
    }
    for (const NodeText& node : nodes) {
      const auto reads = [&](const NodeText& other) {
        return std::ranges::count(other.inputs, node.output) > 0;
      };
      if (std::ranges::none_of(nodes, reads) || chance(0.05)) outputs.push_back(node.output);
    }
  }

  std::vector<NodeText> nodes;
  DataByName data;  // with each node's result
  std::vector<std::string> outputs;
  std::string inexact;  // the result of a function, if there is one

 private:
  bool chance(double probability) { return random_.chance(probability); }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[random_.below(choices.size())];
  }
  DType any_type() {
    return pick<DType>({DType::kFloat32, DType::kFloat16, DType::kFloat16, DType::kFloat64, DType::kInt8,
                        DType::kUInt8, DType::kInt32, DType::kInt64, DType::kInt64});
  }
  DType type(const std::string& x) const { return data.at(x).elements.dtype(); }
  Shape shape(const std::string& x) const { return data.at(x).shape; }

  std::string keep(Data values) {
    const std::string name = fmt::format("v{}", data.size());
    data[name] = std::move(values);
    return name;
  }

  std::string fresh(DType dtype, const Shape& shape, bool is_constant, bool is_tame = false) {
    const double wild = is_tame || chance(0.5) ? 0 : 0.04;
    std::vector<double> values(product_of(dims_of(shape)).fixed());
    for (double& value : values) {
      value =
          static_cast<double>(random_.between(is_unsigned(dtype) ? 0 : -12, 12)) / (is_float(dtype) ? 2 : 1);
      if (!chance(wild)) continue;
      value = is_float(dtype) ? pick<double>({NAN, kInfinity, -kInfinity, 0, 47})
                              : pick<double>({4097, 0x1p31 - 1, 0x1p53 - 1, -0x1p63});
    }
    return keep(data_of(dtype, shape, values, is_constant));
  }

  std::string scalar(DType dtype, double value) { return keep(data_of(dtype, {}, {value}, true)); }

  // Its products, and sums of those, are exact.
  bool is_short(const std::string& x) const {
    const Elements& values = data.at(x).elements;
    for (int64_t i = 0; i < values.size() && is_float(values.dtype()); ++i) {
      const double value = values.number(i);
      if (std::isfinite(value) && (std::abs(value) > 256 || std::fmod(value, 1.0 / 16) != 0)) return false;
    }
    return true;
  }

  // An earlier value, so that branches rejoin, or a new one that broadcasts.
  std::string partner(const std::string& x) {
    if (std::string other = pick(made_); shape(other) == shape(x) && type(other) == type(x) && chance(0.5))
      return other;
    const Shape whole = shape(x);
    return fresh(type(x), pick<Shape>({whole, {}, {}, {whole[1], 1, 1}, {whole[3]}}), chance(0.8));
  }

  std::optional<NodeText> reducing(const std::string& x) {
    const DType dtype = type(x);
    const Shape from = shape(x);
    const int64_t side = pick<int64_t>({1, 3});
    const int64_t width = pick<int64_t>({1, 4, 19});
    const auto window = ints("kernel_shape", {side, side}) + ints("pads", Shape(4, side / 2));
    if (dtype == DType::kBool || !is_short(x)) return std::nullopt;
    const bool is_byte = size_of(dtype) == 1;
    switch (random_.below(5)) {
      case 0:
        if (!is_float(dtype)) return std::nullopt;
        return NodeText{
            "Conv",
            {x, fresh(dtype, {width, from[1], side, side}, true, true), fresh(dtype, {width}, true)},
            "",
            window};
      case 1:
        if (is_byte) return std::nullopt;
        return NodeText{"MatMul", {x, fresh(dtype, {from[3], width}, chance(0.8))}};
      case 2:
        if (!is_float(dtype) && !is_byte) return std::nullopt;
        return NodeText{"MaxPool", {x}, "", window};
      case 3:
        if (is_byte) return std::nullopt;
        return NodeText{"ReduceSum", {x, scalars({random_.between(0, 3)})}};
      default:
        return NodeText{
            pick<std::string>({"ReduceMax", "ReduceMin"}), {x}, "", ints("axes", {random_.between(0, 3)})};
    }
  }

  std::optional<NodeText> elementwise(const std::string& x) {
    const DType dtype = type(x);
    if (dtype == DType::kBool && chance(0.7)) {
      const std::string chosen = fresh(any_type(), shape(x), false);
      return NodeText{"Where", {x, chosen, partner(chosen)}};
    }
    if (dtype == DType::kBool || chance(0.15)) {
      const DType to = any_type();
      return to == dtype ? std::nullopt
                         : std::optional(NodeText{"Cast", {x}, "", integer("to", onnx_number(to))});
    }
    const auto op =
        pick<std::string>({"Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Less", "Equal", "Clip",
                           "Abs", "Relu", "Neg", "Floor", "Sqrt", "BatchNormalization"});
    if (op == "Clip") return NodeText{op, {x, chance(0.7) ? scalar(dtype, 0) : "", scalar(dtype, 6)}};
    if (op == "Div")
      return NodeText{op, {x, scalar(dtype, pick<double>({47, 4, 3, is_float(dtype) ? 0.0 : 7.0}))}};
    if (op == "Abs" || op == "Relu" || op == "Neg")
      return is_unsigned(dtype) ? std::nullopt : std::optional(NodeText{op, {x}});
    if (op == "Floor" || op == "Sqrt")
      return is_float(dtype) ? std::optional(NodeText{op, {x}}) : std::nullopt;
    if (op == "BatchNormalization") return batch_norm(x);
    const std::string other = partner(x);
    if (op == "Mul" && !(is_short(x) && is_short(other))) return std::nullopt;
    return chance(0.7) ? NodeText{op, {x, other}} : NodeText{op, {other, x}};
  }

  // The variance is so large that epsilon is lost beside it.
  std::optional<NodeText> batch_norm(const std::string& x) {
    if (type(x) != DType::kFloat32 || !is_short(x)) return std::nullopt;
    const Shape channels = {shape(x)[1]};
    const auto each = [&] { return fresh(type(x), channels, true, true); };
    const std::string variance =
        keep(data_of(type(x), channels, std::vector<double>(channels[0], 1024), true));
    return NodeText{"BatchNormalization", {x, each(), each(), each(), variance}};
  }

  std::optional<NodeText> moving(const std::string& x) {
    const Shape from = shape(x);
    if (data.at(x).elements.size() > 2000) return std::nullopt;
    switch (random_.below(5)) {
      case 0: return NodeText{"Transpose", {x}, "", ints("perm", pick<Shape>({{0, 1, 3, 2}, {0, 2, 3, 1}}))};
      case 1: return NodeText{"Reshape", {x, scalars({1, from[0] * from[1], from[2], from[3]})}};
      case 2: return NodeText{"Pad", {x, scalars({0, 0, 1, 0, 0, 0, 0, 1})}};
      case 3: return NodeText{"Slice", {x, scalars({from[1] / 2}), scalars({from[1]}), scalars({1})}};
      default:
        return NodeText{
            "Concat", {fresh(type(x), from, false), x}, "", integer("axis", random_.between(0, 3))};
    }
  }

  std::string scalars(const Shape& values) {
    return keep(data_of(DType::kInt64, {std::ssize(values)}, {values.begin(), values.end()}, true));
  }

  void add(NodeText node) {
    node.output = keep({});
    data[node.output] = evaluated(model_of({node}, data, {node.output}), data).front();
    made_.push_back(node.output);
    nodes.push_back(std::move(node));
  }

  Random random_;
  std::vector<std::string> made_;
};

// The order of a sum may change the sign of its zero.
bool agrees(const Elements& found, const Elements& wanted, int64_t at, double tolerance) {
  if (!is_float(wanted.dtype()))
    return std::memcmp(found.element(at), wanted.element(at), size_of(wanted.dtype())) == 0;
  const double a = found.number(at);
  const double b = wanted.number(at);
  if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
  return std::abs(a - b) <= tolerance * (std::abs(b) + 1e-37);
}

void check_outputs(const RandomGraph& graph, const model::Model& model) {
  const std::vector<Data> outputs = compiled_and_run(model, graph.data);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Data& wanted = graph.data.at(graph.outputs[i]);
    const Elements& found = outputs[i].elements;
    REQUIRE(outputs[i].shape == wanted.shape);
    REQUIRE(found.dtype() == wanted.elements.dtype());
    for (int64_t at = 0; at < found.size(); ++at) {
      if (agrees(found, wanted.elements, at, graph.outputs[i] == graph.inexact ? 2e-6 : 0)) continue;
      FAIL_CHECK(fmt::format("{}[{}] is {}, not {}\n{}", graph.outputs[i], at, found.number(at),
                             wanted.elements.number(at),
                             list_steps(model, compile_model(model, untuned(model)), false)));
      break;
    }
  }
}

// Gives each array one of the layouts that it may have. Returns how many have any.
int lay_out_at_random(model::Model& model, Random& random) {
  model::LayoutEditor editor(model);
  int changed = 0;
  for (model::ArrayId array = 0; array < std::ssize(model.arrays); ++array) {
    const size_t first = random.below(model::kArrayLayoutNames.size());
    for (size_t i = 0; i < model::kArrayLayoutNames.size(); ++i) {
      const auto layout = static_cast<model::ArrayLayout>((first + i) % model::kArrayLayoutNames.size());
      if (!editor.change(array, layout)) continue;
      ++changed;
      break;
    }
  }
  std::move(editor).finish();
  return changed;
}

Layout layout_for(int seed) { return seed % 4 == 0 ? Layout::kChannelsFirst : Layout::kChannelsLast; }

TEST_CASE("a compiled graph gives what its nodes give one at a time") {
  const int graphs = cases(std::getenv("AUTOTUNE_SANITIZED") != nullptr ? 15 : 200);
  size_t nodes = 0;
  size_t steps = 0;
  for (int seed = 0; seed < graphs; ++seed) {
    CAPTURE(seed);
    const RandomGraph graph(seed);
    const model::Model model = model_of(graph.nodes, graph.data, graph.outputs, {.layout = layout_for(seed)});
    check_outputs(graph, model);
    nodes += graph.nodes.size();
    steps += model.steps.size();
  }
  CHECK(steps < nodes * 3 / 4);  // or little was fused
}

TEST_CASE("so does one whose arrays have other layouts") {
  for (int seed = 0, left = cases(std::getenv("AUTOTUNE_SANITIZED") != nullptr ? 4 : 30); left > 0; ++seed) {
    CAPTURE(seed);
    REQUIRE(seed < cases(1000));
    const RandomGraph graph(seed);
    model::Model model = model_of(graph.nodes, graph.data, graph.outputs, {.layout = layout_for(seed)});
    Random random(seed);
    if (lay_out_at_random(model, random) == 0) continue;
    check_outputs(graph, model);
    --left;
  }
}

// Equal extents of the inputs become one size. Channels stay fixed, and so does a 1, which may broadcast.
graph::ModelOptions open_up(RandomGraph& graph, Random& random) {
  graph::ModelOptions options;
  for (const NodeText& node : graph.nodes) {
    for (const std::string& name : node.inputs) {
      if (name.empty() || std::ranges::count(graph.nodes, name, &NodeText::output) > 0) continue;
      Data& input = graph.data.at(name);
      if (input.is_constant || input.shape.size() != 4) continue;
      input.sizes.resize(input.shape.size());
      for (const size_t axis : {0, 2, 3}) {
        const int64_t extent = input.shape[axis];
        if (extent == 1) continue;
        input.sizes[axis] = fmt::format("{}{}", axis == 0 ? "batch" : "side", extent);
        options.dims.try_emplace(input.sizes[axis], random.between(0, 1), extent + random.between(0, 40));
      }
    }
  }
  return options;
}

TEST_CASE("so does one that is compiled for ranges of sizes") {
  const int graphs = cases(std::getenv("AUTOTUNE_SANITIZED") != nullptr ? 6 : 24);
  int ranged = 0;
  for (int seed = 0; seed < graphs; ++seed) {
    CAPTURE(seed);
    RandomGraph graph(seed);
    Random random(seed);
    const ExtractOptions options{open_up(graph, random), layout_for(seed)};
    const model::Model model = model_of(graph.nodes, graph.data, graph.outputs, options);
    check_outputs(graph, model);
    ranged += model.sizes.empty() ? 0 : 1;
  }
  CHECK(ranged > graphs / 2);
}

}  // namespace
}  // namespace autotune::small_models
