#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "model/extraction.h"
#include "model/lowering.h"
#include "model/operands.h"
#include "model/partition.h"

namespace autotune::graph {
namespace {

using Attributes = decltype(Operation::attributes);

// Builds a graph as the importer would deliver it.
class Net {
 public:
  explicit Net(ElementType type = DType::kFloat32) : type_(type) {}

  ValueId input(const Shape& shape) { return add({.type = type_, .shape = shape}); }
  ValueId weight(const Shape& shape) { return add({.type = type_, .shape = shape, .constant = true}); }
  ValueId filled(double number, const Shape& shape = {}) {
    auto data =
        std::make_shared<const Literal>(Literal::of_reals(Reals(element_count(shape), number), shape, type_));
    return add({.type = type_, .shape = shape, .constant = true, .data = [data] { return data; }});
  }

  // The output is shaped like the first input, unless `shape` is given.
  ValueId op(const std::string& name, const std::vector<ValueId>& inputs, const Attributes& attributes = {},
             const std::optional<Shape>& shape = {}) {
    const ValueId output = add({.type = type_, .shape = shape ? shape : graph[inputs[0]].shape});
    graph.nodes.push_back(
        {.op = name, .name = name, .attributes = attributes, .inputs = inputs, .outputs = {output}});
    return output;
  }

  // 3x3, without padding.
  ValueId conv(ValueId x) {
    const Shape shape = *graph[x].shape;
    const Attributes attributes = {{"kernel_shape", Ints{3, 3}},
                                   {"strides", Ints{1, 1}},
                                   {"dilations", Ints{1, 1}},
                                   {"pads", Ints(4, 0)},
                                   {"group", int64_t{1}}};
    return op("Conv", {x, weight({8, shape[1], 3, 3})}, attributes, Shape{1, 8, shape[2] - 2, shape[3] - 2});
  }
  ValueId conv() { return conv(input({1, 4, 10, 10})); }
  ValueId product() { return op("MatMul", {input({6, 4}), input({4, 8})}, {}, Shape{6, 8}); }
  ValueId reduce(const std::string& name, ValueId x, const Ints& axes) {
    Shape shape = *graph[x].shape;
    for (const int64_t axis : axes) shape[axis] = 1;
    return op(name, {x}, {{"axes", axes}, {"keepdims", int64_t{1}}}, shape);
  }
  ValueId view(ValueId x, const Shape& shape) { return op("Reshape", {x}, {}, shape); }

  // Whatever the graph, each group's operands must fit its task.
  std::vector<Group> groups(const std::vector<ValueId>& outputs, Layout layout = Layout::kChannelsLast) {
    graph.outputs = outputs;
    const Partition result = partition(graph, layout);
    for (const Skipped& skipped : result.skipped) FAIL(skipped.reason);
    for (const Group& group : result.groups) check_operands(group);
    return result.groups;
  }

  Group only_group(ValueId output, Layout layout = Layout::kChannelsLast) {
    const std::vector<Group> all = groups({output}, layout);
    REQUIRE(all.size() == 1);
    CHECK(all[0].output == output);
    CHECK(all[0].nodes().size() == graph.nodes.size());
    return all[0];
  }

  Graph graph;

 private:
  ValueId add(Value value) {
    graph.values.push_back(std::move(value));
    return static_cast<ValueId>(graph.values.size() - 1);
  }

  void check_operands(const Group& group) const {
    size_t position = 0;
    for (const auto& tensor : model::compute_of(group).tensors) {
      if (tensor.role == Role::kOutput) CHECK(tensor.elements() == element_count(*graph[group.output].shape));
      if (!tensor.is_argument()) continue;
      const Operand& operand = group.anchor.operands.at(position++);
      CHECK(tensor.elements() == element_count(operand.broadcast_to.value_or(*graph[operand.value].shape)));
    }
    CHECK(position == group.anchor.operands.size());
  }

  ElementType type_;
};

void check_task(const Group& group, std::string_view spelling) {
  CHECK(group.task.definition.dump() == make_task(Json::parse(spelling)).definition.dump());
}

std::string epilogue_of(const Group& group) { return group.task.definition.at("epilogue").dump_by_value(); }
std::string list(std::string_view text) { return Json::parse(text).dump_by_value(); }

TEST_CASE("padding, batch normalisation and per-channel constants are named as one convolution with a bias") {
  Net net;
  const ValueId x = net.input({1, 4, 8, 8});
  const ValueId padded = net.op("Pad", {x}, {{"pads", Ints{0, 0, 0, 1, 0, 0, 2, 1}}}, Shape{1, 4, 10, 10});
  const ValueId each = net.weight({8});
  ValueId y = net.op("BatchNormalization", {net.conv(padded), each, each, each, each});
  y = net.op("Div", {net.op("Sub", {y, net.weight({8, 1, 1})}), net.filled(2)});
  const Group group = net.only_group(net.op("Relu", {y}));
  check_task(group, R"({"op": "conv", "in_channels": 4, "out_channels": 8, "size": 8, "kernel": 3,
                        "pad": [0, 1, 2, 1], "epilogue": ["bias", "relu"]})");
  CHECK(group.anchor.operands[0].value == x);
}

TEST_CASE("what is not zero padding, or not per channel, stays outside") {
  Net net;
  const ValueId padded = net.op("Pad", {net.input({1, 4, 8, 8}), net.filled(1)},
                                {{"pads", Ints{0, 0, 1, 1, 0, 0, 1, 1}}}, Shape{1, 4, 10, 10});
  const ValueId along_width = net.op("Add", {net.conv(padded), net.weight({8})});
  CHECK(net.groups({along_width}).at(0).nodes().size() == 1);
}

TEST_CASE("after an activation, per-channel constants are steps of their own") {
  Net net;
  const ValueId each = net.weight({8});
  const Group group =
      net.only_group(net.op("BatchNormalization", {net.op("Relu", {net.conv()}), each, each, each, each}));
  CHECK(epilogue_of(group) == list(R"(["relu", "scale", "bias"])"));
}

TEST_CASE("one of two producers takes a residual, and runs after the other") {
  Net net;
  const ValueId first = net.conv();
  const ValueId second = net.conv();
  const std::vector<Group> groups = net.groups({net.op("Relu", {net.op("Sum", {second, first})})});
  REQUIRE(groups.size() == 2);
  CHECK(groups[0].output == second);
  CHECK(epilogue_of(groups[1]) == list(R"(["add", "relu"])"));
  CHECK(groups[1].anchor.output == first);
}

TEST_CASE("a value that others need ends its group") {
  Net net;
  const ValueId y = net.conv();
  const ValueId relu = net.op("Relu", {y});
  SUBCASE("an output") { CHECK(net.groups({relu, y}).at(0).output == y); }
  SUBCASE("a second reader") { CHECK(net.groups({net.op("Add", {relu, y})}).at(0).output == y); }
  SUBCASE("a reader in a loop") {
    net.graph.nodes.back().repeat = 3;
    CHECK(net.groups({relu}).at(0).output == y);
  }
}

TEST_CASE("activations are recognised in pieces, with constants rounded to any type") {
  for (const ElementType type : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    const auto check = [&](std::string_view steps, const std::function<ValueId(Net&, ValueId)>& spell) {
      Net net(type);
      CHECK(epilogue_of(net.only_group(spell(net, net.product()))) == list(steps));
    };
    const auto gate = [](Net& n, ValueId x, ValueId curve) {
      return n.op("Mul", {n.op("Mul", {x, n.filled(0.5)}), n.op("Add", {curve, n.filled(1)})});
    };
    check(R"(["silu"])", [](Net& n, ValueId x) { return n.op("Mul", {n.op("Sigmoid", {x}), x}); });
    check(R"(["relu6"])", [](Net& n, ValueId x) { return n.op("Clip", {x, n.filled(0), n.filled(6)}); });
    check(R"(["relu6"])", [](Net& n, ValueId x) { return n.op("Min", {n.op("Relu", {x}), n.filled(6)}); });
    check(R"(["mish"])",
          [](Net& n, ValueId x) { return n.op("Mul", {x, n.op("Tanh", {n.op("Softplus", {x})})}); });
    check(R"([{"op": "leaky_relu", "alpha": 0.25}])",
          [](Net& n, ValueId x) { return n.op("Max", {x, n.op("Mul", {x, n.filled(0.25)})}); });
    check(R"(["hardswish"])", [](Net& n, ValueId x) {
      const ValueId ramp = n.op("Clip", {n.op("Add", {x, n.filled(3)}), n.filled(0), n.filled(6)});
      return n.op("Mul", {n.op("Mul", {x, ramp}), n.filled(1.0 / 6)});
    });
    check(R"(["gelu"])", [&](Net& n, ValueId x) {
      return gate(n, x, n.op("Erf", {n.op("Div", {x, n.filled(std::numbers::sqrt2)})}));
    });
    check(R"(["gelu_tanh"])", [&](Net& n, ValueId x) {
      const ValueId cubic =
          n.op("Add", {x, n.op("Mul", {n.op("Pow", {x, n.filled(3)}), n.filled(0.044715)})});
      return gate(n, x, n.op("Tanh", {n.op("Mul", {cubic, n.filled(std::sqrt(2 / std::numbers::pi))})}));
    });
  }
}

TEST_CASE("a curve that only resembles an activation is not fused") {
  Net net;
  const ValueId x = net.product();
  const ValueId ramp = net.op("Clip", {net.op("Add", {x, net.filled(3)}), net.filled(0), net.filled(5.9)});
  CHECK(net.groups({net.op("Div", {net.op("Mul", {x, ramp}), net.filled(6)})}).at(0).output == x);
}

TEST_CASE("an activation is named only by its exact structure and constants") {
  Net net;
  const ValueId x = net.product();
  const auto named = [&](ValueId y) { return epilogue_of(net.groups({y}).at(0)); };
  SUBCASE("a small term is a step of its own") {
    CHECK(named(net.op("Add", {net.op("Sigmoid", {x}), net.filled(1e-8)})) ==
          list(R"(["sigmoid", {"op": "affine", "alpha": 1, "beta": 1e-8}])"));
  }
  SUBCASE("a far bound stays") {
    CHECK(named(net.op("Clip", {x, net.filled(0), net.filled(1e13)})) ==
          list(R"([{"op": "clip", "min": 0, "max": 1e13}])"));
  }
  SUBCASE("a constant that is a little off") {
    const ValueId curve = net.op("Erf", {net.op("Div", {x, net.filled(1.414)})});
    CHECK(named(net.op(
              "Mul", {net.op("Mul", {x, net.filled(0.5)}), net.op("Add", {curve, net.filled(1)})})) == "[]");
  }
  SUBCASE("a bump far from zero") {
    const ValueId distance = net.op("Abs", {net.op("Sub", {x, net.filled(20)})});
    const ValueId bump = net.op("Relu", {net.op("Sub", {net.filled(1.5), distance})});
    CHECK(named(net.op("Add", {net.op("Relu", {x}), bump})) == "[]");
  }
}

TEST_CASE("normalisations and softmax are recognised in pieces") {
  Net net;
  const ValueId x = net.input({2, 5, 16});
  const auto root_mean_square = [&](ValueId of) {
    const ValueId mean = net.reduce("ReduceMean", net.op("Pow", {of, net.filled(2)}), {2});
    return net.op("Sqrt", {net.op("Add", {mean, net.filled(0.25)})});
  };
  SUBCASE("layer normalisation") {
    const ValueId centred = net.op("Sub", {x, net.reduce("ReduceMean", x, {2})});
    const ValueId y = net.op("Mul", {net.op("Div", {centred, root_mean_square(centred)}), net.weight({16})});
    check_task(net.only_group(net.op("Add", {y, net.weight({16})})),
               R"({"op": "layer_norm", "shape": [2, 5, 16], "epsilon": 0.25})");
  }
  SUBCASE("RMS normalisation") {
    check_task(net.only_group(net.op("Mul", {x, net.op("Reciprocal", {root_mean_square(x)})})),
               R"({"op": "rms_norm", "shape": [2, 5, 16], "epsilon": 0.25, "scale": false})");
  }
  SUBCASE("softmax") {
    const ValueId power = net.op("Exp", {net.op("Sub", {x, net.reduce("ReduceMax", x, {1})})});
    check_task(net.only_group(net.op("Div", {power, net.reduce("ReduceSum", power, {1})})),
               R"({"op": "softmax", "shape": [2, 5, 16], "axis": 1})");
  }
  SUBCASE("group normalisation") {
    const ValueId grouped = net.view(net.input({1, 6, 4, 4}), {1, 2, 48});
    const ValueId y = net.op("InstanceNormalization", {grouped, net.filled(1, {2}), net.filled(0, {2})},
                             {{"epsilon", 1e-5}});
    check_task(net.only_group(net.op("Mul", {net.view(y, {1, 6, 4, 4}), net.weight({6, 1, 1})})),
               R"({"op": "group_norm", "channels": 6, "size": 4, "groups": 2, "epilogue": ["scale"]})");
  }
  SUBCASE("but not if a piece is needed elsewhere") {
    const ValueId norm = root_mean_square(x);
    CHECK(net.groups({net.op("Div", {x, norm}), norm}).at(0).task.definition.at("op") == "reduce");
  }
}

TEST_CASE("operators without a layout follow the image that they read") {
  Net net;
  const ValueId y = net.conv();
  const std::vector<ValueId> outputs = {net.op("Softmax", {y}, {{"axis", int64_t{1}}}),
                                        net.reduce("ReduceMean", y, {2, 3})};
  const std::vector<Group> last = net.groups(outputs);
  check_task(last.at(1), R"({"op": "softmax", "shape": [1, 8, 8, 8], "axis": 3})");
  check_task(last.at(2), R"({"op": "global_avg_pool", "channels": 8, "size": 8})");
  const std::vector<Group> first = net.groups(outputs, Layout::kChannelsFirst);
  check_task(first.at(1), R"({"op": "softmax", "shape": [1, 8, 8, 8], "axis": 1})");
  check_task(first.at(2), R"({"op": "global_avg_pool", "channels": 8, "size": 8, "layout": "NCHW"})");
}

TEST_CASE("matrix products") {
  Net net;
  const auto matmul = [&](ValueId a, ValueId b, const Shape& shape) {
    return net.op("MatMul", {a, b}, {}, shape);
  };
  SUBCASE("a batch that shares B is more rows, and a view does not hide the bias") {
    const ValueId y = net.view(matmul(net.input({2, 3, 4}), net.weight({4, 5}), {2, 3, 5}), {6, 5});
    check_task(net.only_group(net.op("Add", {y, net.weight({5})})),
               R"({"op": "matmul", "m": 6, "n": 5, "k": 4, "constant_b": true, "epilogue": ["bias"]})");
  }
  SUBCASE("a Transpose is absorbed, batches broadcast, and a scalar is a step") {
    const ValueId b = net.op("Transpose", {net.input({7, 5, 4})}, {{"perm", Ints{0, 2, 1}}}, Shape{7, 4, 5});
    check_task(
        net.only_group(net.op("Div", {matmul(net.input({2, 1, 3, 4}), b, {2, 7, 3, 5}), net.filled(8)})),
        R"({"op": "matmul", "batch_a": [2, 1], "batch_b": [7], "m": 3, "n": 5, "k": 4, "transpose_b": true,
                   "epilogue": [{"op": "affine", "alpha": 0.125}]})");
  }
  SUBCASE("a vector on the right is a column") {
    check_task(net.only_group(matmul(net.input({3, 4}), net.input({4}), {3})),
               R"({"op": "matmul", "m": 3, "n": 1, "k": 4})");
  }
  SUBCASE("Gemm's constants stand for its factors") {
    const Group group =
        net.only_group(net.op("Gemm", {net.input({4, 3}), net.weight({4, 5}), net.weight({5})},
                              {{"alpha", 2.0}, {"beta", 3.0}, {"transA", int64_t{1}}}, Shape{3, 5}));
    check_task(group, R"({"op": "matmul", "m": 3, "n": 5, "k": 4, "transpose_a": true, "constant_b": true,
                          "epilogue": ["bias"]})");
  }
  SUBCASE("an Einsum is a task only if it sums") {
    const std::vector<ValueId> inputs = {net.input({2, 3, 4}), net.weight({4, 5})};
    const ValueId summed = net.op("Einsum", inputs, {{"equation", "...ij,jk"}}, Shape{2, 3, 5});
    const ValueId outer = net.op("Einsum", inputs, {{"equation", "bij,jk->bijk"}}, Shape{2, 3, 4, 5});
    const std::vector<Group> groups = net.groups({summed, outer});
    REQUIRE(groups.size() == 1);
    CHECK(groups[0].task.flops == 2 * 2 * 3 * 4 * 5);
  }
}

TEST_CASE("equal tasks are counted with their loops") {
  Net net;
  const auto layer = [&] { return net.op("Relu", {net.conv()}); };
  const ValueId in_loop = layer();
  for (Operation& node : net.graph.nodes) node.repeat = 5;
  net.graph.outputs = {in_loop, layer()};
  const Workload workload = extract_tasks(net.graph, Layout::kChannelsLast).workload;
  REQUIRE(workload.tasks.size() == 1);
  CHECK(workload.tasks[0].count == 6);
  CHECK(workload.tasks[0].summary.ends_with("+relu"));
}

TEST_CASE("whether a model will run is found out without reading its weights") {
  Net net;
  const ValueId weight = net.filled(1, {4, 8});
  int reads = 0;
  net.graph.values[weight].data = [&reads, read = net.graph[weight].data] {
    ++reads;
    return read();
  };
  net.graph.inputs = {net.input({6, 4})};
  const ValueId negated = net.op("Neg", {weight});
  net.graph.values[negated].constant = true;
  net.graph.outputs = {net.op("MatMul", {net.graph.inputs[0], negated}, {}, Shape{6, 8})};
  net.graph.output_names = {"y"};
  CHECK(extract_tasks(net.graph, Layout::kChannelsLast).scope->runs());
  CHECK(reads == 0);
  model::lower_graph(net.graph, Layout::kChannelsLast);
  CHECK(reads == 1);
}

TEST_CASE("a reduction that cannot be a task is listed with its reason; other nodes are not") {
  Net net(DType::kFloat64);
  const ValueId unknown = net.input({4});
  net.graph.values[unknown].shape.reset();
  net.graph.outputs = {net.op("ArgMax", {net.op("Relu", {net.product()})}), net.product(),
                       net.op("Softmax", {unknown}), net.reduce("ReduceSum", net.input({0, 3}), {0})};
  const Extraction extraction = extract_tasks(net.graph, Layout::kChannelsLast);
  CHECK(extraction.workload.tasks.empty());
  CHECK(remarks(extraction) ==
        "not tuned: MatMul 'MatMul' and 1 more: there are no tasks in float64; run calculates it as glue\n"
        "not tuned: ArgMax 'ArgMax': there is no task for this operator; run calculates it as glue\n"
        "skipped: Softmax 'Softmax': a shape is unknown\n"
        "not tuned: ReduceSum 'ReduceSum': a tensor is empty; run calculates it as glue\n");
}

}  // namespace
}  // namespace autotune::graph
