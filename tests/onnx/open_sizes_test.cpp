#include <doctest/doctest.h>

#include <algorithm>

#include "importer.h"

namespace autotune::graph {
namespace {

ModelOptions dim_flags(const Names& dims, const Names& typical = {}) {
  return parse_model_options({}, dims, {}, typical);
}

bool rules_hold(const Graph& graph, const SizeValues& sizes) {
  return std::ranges::all_of(graph.rules, [&](const SizeRule& rule) { return holds_at(rule.holds, sizes); });
}

// The model reads "x", of the shape [2, n], and has `n` as a value, with the small numbers `c0`, `c1`,
// `c-1`...
Bytes model_of_n(const Bytes& nodes) {
  Bytes graph = input("x", {"2", "n"}) + node("Shape", {"x"}, {"n"}, integer("start", 1)) +
                constant("end", {1}, {INT64_MAX}) + constant("begin", {1}, {INT64_MIN});
  for (int i = -4; i <= 4; ++i) {
    graph += constant(fmt::format("c{}", i), {1}, {i}) +
             node("Cast", {fmt::format("c{}", i)}, {fmt::format("f{}", i)}, integer("to", kFloat));
  }
  return model(graph + node("Cast", {"n"}, {"fn"}, integer("to", kFloat)) + nodes + output("y"));
}

// At each size the rules hold exactly if the model imports with that size fixed, and the shapes agree.
Graph check_against_fixed(const Bytes& nodes, int64_t least = 0) {
  constexpr int64_t kMost = 9;
  const Importer load;
  const Bytes bytes = model_of_n(nodes);
  Graph graph = load(bytes, {.dims = {{"n", {least, kMost}}}});
  CAPTURE(output_shape(graph));
  for (int64_t n = least; n <= kMost; ++n) {
    CAPTURE(n);
    std::string wanted;
    try {
      wanted = output_shape(load(bytes, {.dims = {{"n", n}}}));
    } catch (const InputError&) {
      CHECK(!rules_hold(graph, {{"n", n}}));
      continue;
    }
    CHECK(rules_hold(graph, {{"n", n}}));
    CHECK(list_text(values_at(graph[graph.outputs[0]].shape.value(), {{"n", n}})) == wanted);
  }
  return graph;
}

Bytes filled_to(const std::string& extent) { return node("ConstantOfShape", {extent}, {"y"}); }

TEST_CASE("a slice of an open axis has its fixed length at every size") {
  for (const char* start : {"c0", "c2", "c-3", "end", "begin", "half"}) {
    for (const char* end : {"c0", "c4", "c-1", "end", "begin", "minus_half"}) {
      for (const char* step : {"c1", "c-2"}) {
        CAPTURE(fmt::format("{}:{}:{}", start, end, step));
        check_against_fixed(node("Div", {"n", "c2"}, {"half"}) + node("Sub", {"c0", "half"}, {"minus_half"}) +
                            node("Slice", {"x", start, end, "c1", step}, {"y"}));
      }
    }
  }
}

TEST_CASE("integer arithmetic on a size is a formula, whatever the signs") {
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"}) {
    for (const Names& operands : {Names{"m", "c3"}, Names{"m", "c-3"}, Names{"c4", "n"}}) {
      CAPTURE(fmt::format("{} {}", op, fmt::join(operands, " ")));
      const Graph graph = check_against_fixed(node("Sub", {"n", "c4"}, {"m"}) + node(op, operands, {"r"}) +
                                              node("Add", {"r", "c4"}, {"extent"}) + filled_to("extent"));
      CHECK(ops_of(graph) == "Expand");
    }
  }
}

TEST_CASE("a detour through floats is a formula where it is exact, and refused where it is not") {
  const Bytes back = node("Cast", {"r"}, {"extent"}, integer("to", kInt64)) + filled_to("extent");
  for (const char* divisor : {"f2", "f3"}) {
    const Bytes quotient = node("Sub", {"fn", "f4"}, {"m"}) + node("Div", {"m", divisor}, {"q"});
    for (const char* rounding : {"Floor", "Ceil", "Identity"})
      check_against_fixed(quotient + node("Add", {"q", "f1"}, {"s"}) + node(rounding, {"s"}, {"r"}) + back);
  }
  Importer().refuses(
      model_of_n(node("Div", {"f1", "f3"}, {"third"}) + node("Mul", {"fn", "third"}, {"r"}) + back),
      {"node 'y'", "follows from n", "one value"}, dim_flags({"n=1..9"}));
}

TEST_CASE("reshaping, splitting and squeezing an open axis make rules") {
  const auto reshape = [](const Names& extents) {
    return node("Concat", extents, {"shape"}, integer("axis", 0)) + node("Reshape", {"x", "shape"}, {"y"});
  };
  CHECK(check_against_fixed(reshape({"n", "c-1"}), 1).rules.empty());
  CHECK(check_against_fixed(reshape({"c0", "c-1", "c3"})).rules.size() == 1);
  check_against_fixed(node("Squeeze", {"x", "c1"}, {"y"}));
  check_against_fixed(node("Concat", {"c1", "c3"}, {"parts"}, integer("axis", 0)) +
                      node("Split", {"x", "parts"}, {"z", "y"}, integer("axis", 1)));
  check_against_fixed(node("Concat", {"c0", "c-3", "n", "c1"}, {"pads"}, integer("axis", 0)) +
                      node("Pad", {"x", "pads"}, {"y"}));
  check_against_fixed(node("Shape", {"x"}, {"all"}) + node("ReduceProd", {"all"}, {"count"}) +
                          node("Reshape", {"x", "count"}, {"y"}),
                      1);
  Importer().refuses(model_of_n(node("Squeeze", {"x"}, {"y"})), {"node 'y'", "one value"},
                     dim_flags({"n=1..9"}));
}

TEST_CASE("two spellings of an extent become one, under a rule that names the node and the range") {
  const Graph graph =
      check_against_fixed(node("Slice", {"x", "c0", "end", "c1", "c2"}, {"half"}) +
                              node("Concat", {"half", "half"}, {"twice"}, integer("axis", 1)) +
                              node("Add", {"twice", "x"}, {"y"}),
                          2);
  CHECK(output_shape(graph) == "[2, n]");
  CHECK(graph[graph.nodes.back().inputs[0]].shape == graph[graph.nodes.back().inputs[1]].shape);
  CHECK(graph.notes.at(0).starts_with("some calls are refused, such as n=3: node 'y'"));
  for (const char* part : {"node 'y' (Add)", "n is axis 1 of input 'x', from 2 to 9"})
    CHECK(graph.rules.at(0).message.find(part) != std::string::npos);
}

TEST_CASE("an If on a size has the shapes and the rules of the branch that is taken") {
  const auto branches = [](const Bytes& then_node) {
    return node("Less", {"n", "c4"}, {"is_short"}) +
           node("If", {"is_short"}, {"y"},
                subgraph("then_branch", then_node + output("a")) +
                    subgraph("else_branch", constant("shape", {2}, {-1, 4}) +
                                                node("Reshape", {"x", "shape"}, {"b"}) + output("b")));
  };
  check_against_fixed(branches(node("Transpose", {"x"}, {"a"})));
  CHECK(ops_of(check_against_fixed(branches(node("Squeeze", {"x", "c0"}, {"a"})))) == "Reshape");
  Importer().refuses(model_of_n(branches(node("Unsqueeze", {"x", "c0"}, {"a"}))),
                     {"(If)", "number of axes", "one value"}, dim_flags({"n=1..9"}));
}

TEST_CASE("a dimension that follows from the others needs no flag") {
  const Importer load;
  const auto masked = [](const std::string& total, const std::string& op) {
    return model(input("mask", {"1", total}) + input("a", {"1", "past"}) + input("b", {"1", "new"}) +
                 node("Concat", {"a", "b"}, {"all"}, integer("axis", 1)) +
                 node(op, {"all", "mask"}, {"y"}, op == "Concat" ? integer("axis", 1) : "") + output("y"));
  };
  const auto mask_at = [&](const Bytes& bytes, const Names& dims) {
    const Graph graph = load(bytes, dim_flags(dims));
    CHECK(graph.sizes.size() == 2);
    return graph[graph.inputs[0]].shape->back().at({{"past", 5}, {"new", 3}});
  };
  CHECK(mask_at(masked("total", "Add"), {"past=0..7", "new=1..4"}) == 8);
  CHECK(mask_at(masked("past + 1", "Add"), {"past=0..7", "new=1..4"}) == 8);
  CHECK(mask_at(masked("2*past + 1", "Concat"), {"past=0..7", "new=1..4"}) == 11);
  load.refuses(masked("total", "Concat"), {"--dim total=N"}, dim_flags({"past=0..7", "new=1..4"}));

  const Graph limited = load(masked("total", "Add"), dim_flags({"past=0..7", "new=1..4", "total=1..8"}));
  CHECK(rules_hold(limited, {{"past", 7}, {"new", 1}}));
  CHECK(!rules_hold(limited, {{"past", 7}, {"new", 2}}));
}

TEST_CASE("a batch with no flag is the one that has a range if the model says so, and else 1") {
  const Graph graph = Importer()(model(input("a", {"rows", "4"}) + input("b", {"", "4"}) +
                                       input("c", {"", "4"}) + node("Add", {"a", "b"}, {"sum"}) +
                                       node("Concat", {"sum", "c"}, {"y"}, integer("axis", 0)) + output("y")),
                                 dim_flags({"rows=1..8"}));
  CHECK(list_text(graph[graph.inputs[1]].shape.value()) == "[rows, 4]");
  CHECK(output_shape(graph) == "[rows + 1, 4]");
  CHECK(graph.notes.size() == 2);
}

TEST_CASE("ranges and typical sizes are read by either spelling, or refused") {
  const Importer load;
  const Bytes bytes =
      model(input("x", {"1", "dim.1", "", "?", "?"}) + node("Relu", {"x"}, {"y"}) + output("y"));
  const Graph graph =
      load(bytes, parse_model_options(Names{"x=1x1..8x0..3x2..4x2..4"}, {}, {}, Names{"dim.1=4,2", "x_2=3"}));
  CHECK(output_shape(graph) == "[1, dim_1, x_2, x_3, x_4]");
  CHECK(graph.typical == TypicalSizes{{"dim_1", {2, 4}}, {"x_2", {3}}});
  const Names dims{"dim_1=1..8", "x_2=3..3", "x_3=2", "x_4=2"};
  CHECK(output_shape(load(bytes, dim_flags(dims))) == "[1, dim_1, 3, 2, 2]");
  load.refuses(bytes, {"9 is outside", "1..8"}, dim_flags(dims, {"dim_1=9"}));
  load.refuses(bytes, {"--typical", "did you mean 'dim_1'"}, dim_flags(dims, {"dim1=2"}));
  check_refusal([] { dim_flags({"n=9..1"}); }, "--dim", {"reversed", "1..9"});
  check_refusal([] { dim_flags({"n=1..9999999999"}); }, "--dim", {"the most is"});
  for (const char* bad : {"n=1..", "n=..4", "n=-1..4", "n=1...4"})
    check_refusal([&] { dim_flags({bad}); }, "--dim", {"NAME=1..512"});
}

}  // namespace
}  // namespace autotune::graph
