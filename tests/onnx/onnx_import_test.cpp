#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "importer.h"
#include "support/files.h"
#include "support/seeded.h"

namespace autotune::graph {
namespace {

const Operation& first(const Graph& graph, const std::string& op) {
  const auto found = std::ranges::find(graph.nodes, op, &Operation::op);
  REQUIRE(found != graph.nodes.end());
  return *found;
}

// From "x", of 8 columns, to the output "y".
Bytes product(const std::string& x = "x") {
  return weight("w", {8, 8}) + node("MatMul", {x, "w"}, {"y"}) + output("y");
}

Bytes detector() {
  return model(
      input("boxes", {"1", "500", "4"}) + input("scores", {"1", "1", "500"}) + input("x", {"500", "8"}) +
      constant("all", {1}, {INT64_MAX}) + constant("zero", {1}, {0}) + constant("two", {}, {2}) +
      constant("limit", {1}, {30}) + node("NonMaxSuppression", {"boxes", "scores", "all"}, {"kept"}) +
      node("Gather", {"kept", "two"}, {"rows"}, integer("axis", 1)) +
      node("Slice", {"rows", "zero", "limit"}, {"best"}) + node("Gather", {"x", "best"}, {"picked"}) +
      node("NonZero", {"x"}, {"unrelated"}) + product("picked") + output("unrelated"));
}

Bytes branching() {
  const Bytes once = node("MatMul", {"x", "w"}, {"a"}) + output("a");
  const Bytes twice = node("MatMul", {"x", "w"}, {"b"}) + node("MatMul", {"b", "w"}, {"c"}) + output("c");
  return model(
      input("x", {"2", "8"}) + input("rate", {}, kInt64) + weight("w", {8, 8}) +
      constant("high", {}, {16000}) + node("Equal", {"rate", "high"}, {"is_high"}) +
      node("If", {"is_high"}, {"y"}, subgraph("then_branch", once) + subgraph("else_branch", twice)) +
      output("y"));
}

Bytes looping(const Bytes& trips) {
  const Bytes body = input("i", {}, kInt64) + input("go", {}, kBool) + input("h", {"2", "8"}) +
                     node("MatMul", {"h", "w"}, {"next"}) + output("go") + output("next") + output("next");
  return model(input("x", {"2", "8"}) + weight("w", {8, 8}) + trips +
               node("Loop", {"n", "", "x"}, {"last", "all"}, subgraph("body", body)) + output("all"));
}

TEST_CASE(
    "shape arithmetic, identities and dead nodes leave nothing behind, in whatever order the file has them") {
  const Graph graph = Importer()(model(
      input("x", {"2", "3", "4"}) + constant("zero", {1}, {0}) + constant("rest", {1}, {-1}) +
      node("Reshape", {"same", "target"}, {"y"}) + node("Dropout", {"x"}, {"same", "mask"}) +
      node("Relu", {"x"}, {"dead"}) + node("Concat", {"batch", "rest"}, {"target"}, integer("axis", 0)) +
      node("Gather", {"shape", "zero"}, {"batch"}) + node("Shape", {"x"}, {"shape"}) + output("y")));
  CHECK(ops_of(graph) == "Reshape");
  CHECK(graph.nodes[0].inputs == graph.inputs);
  CHECK(output_shape(graph) == "[2, 12]");
}

TEST_CASE("a huge constant costs nothing until it is asked for") {
  const Graph graph = Importer()(model(constant("shape", {2}, {1 << 20, 1 << 20}) +
                                       node("ConstantOfShape", {"shape"}, {"w"}) +
                                       node("Transpose", {"w"}, {"y"}) + output("y")));
  CHECK(ops_of(graph) == "Transpose");
  CHECK(graph[graph.outputs[0]].constant);
  CHECK(bool(graph[graph.nodes[0].inputs[0]].data));
}

TEST_CASE("nodes have one form whatever the opset") {
  const Importer load;
  const Bytes x = input("x", {"1", "3", "8", "8"}) + output("y");
  const Graph conv =
      load(model(x + weight("w", {4, 3, 3, 3}) +
                 node("Conv", {"x", "w"}, {"y"}, text("auto_pad", "SAME_UPPER") + ints("strides", {2, 2}))));
  CHECK(conv.nodes[0].ints("pads") == Ints{0, 0, 1, 1});
  CHECK(!conv.nodes[0].has("auto_pad"));

  const Graph old_mean = load(model(x + node("ReduceMean", {"x"}, {"y"}, ints("axes", {-1, 2})), 11));
  const Graph new_mean =
      load(model(x + constant("axes", {2}, {2, 3}) + node("ReduceMean", {"x", "axes"}, {"y"}), 18));
  CHECK((old_mean.nodes[0].attributes == new_mean.nodes[0].attributes));
  CHECK(new_mean.nodes[0].inputs.size() == 1);

  const Graph softmax = load(model(x + node("Softmax", {"x"}, {"y"}), 11));
  CHECK(ops_of(softmax) == "Reshape Softmax Reshape");
  CHECK(softmax[softmax.nodes[1].outputs[0]].shape == Shape{1, 192});

  const Graph bias = load(model(
      x + weight("b", {3}) + node("Add", {"x", "b"}, {"y"}, integer("broadcast", 1) + integer("axis", 1)),
      6));
  CHECK(bias[first(bias, "Add").inputs[1]].shape == Shape{3, 1, 1});
}

TEST_CASE("an open batch is 1, and any other open dimension is asked for by name") {
  const Importer load;
  const Bytes bytes = model(input("x", {"N", "tokens", "8"}) + product());
  load.refuses(bytes, {"'tokens'", "--dim tokens=N", "--shape x=1xNx8"});
  const Graph graph = load(bytes, {.dims = {{"tokens", 5}}});
  CHECK(output_shape(graph) == "[1, 5, 8]");
  CHECK(graph.notes.at(0).find("--dim N=") != std::string::npos);
  CHECK(output_shape(load(bytes, {.shapes = {{"x", {2, 3, 8}}}})) == "[2, 3, 8]");

  load.refuses(bytes, {"did you mean 'tokens'"}, {.dims = {{"tokns", 5}}});
  load.refuses(bytes, {"--shape", "did you mean 'x'"}, {.shapes = {{"X", {2, 3, 8}}}});
  load.refuses(bytes, {"does not fit", "[N, tokens, 8]"}, {.shapes = {{"x", {2, 3, 9}}}});
  load.refuses(bytes, {"batch size is 0"}, {.dims = {{"N", 0}, {"tokens", 5}}});
  load.refuses(model(input("x", {"sequence", "8"}) + product()), {"--dim sequence=N"});
}

TEST_CASE("flags are read, or refused with their form") {
  const ModelOptions options = parse_model_options(Names{"a=b:0=1x3"}, Names{"n=4"}, Names{"sr=16000"});
  CHECK(options.shapes.at("a=b:0") == ShapeRange{1, 3});
  CHECK(options.dims.at("n") == 4);
  CHECK(options.values.at("sr") == 16000);
  for (const char* bad : {"x", "=1", "x=", "x=1x", "x=-1x3", "x=1.5", "x=99999999999999999999"}) {
    check_refusal([&] { parse_model_options(Names{bad}, {}, {}); }, "--shape", {"INPUT=1x3x224x224"});
  }
  check_refusal([] { parse_model_options({}, Names{"n=1", "n=2"}, {}); }, "--dim", {"two values"});
}

TEST_CASE("a data-dependent size takes the model's own limit, and is named only if it decides work") {
  const Importer load;
  const Graph graph = load(detector());
  CHECK(output_shape(graph) == "[30, 8]");
  REQUIRE(graph.data_sizes.size() == 1);
  CHECK(graph.data_sizes[0].name == "boxes_1");
  CHECK(graph.data_sizes[0].value == 30);
  CHECK(output_shape(load(detector(), {.dims = {{"boxes_1", 7}}})) == "[7, 8]");
  load.refuses(detector(), {"at most 30"}, {.dims = {{"boxes_1", 31}}});
  load.refuses(detector(), {"did you mean 'boxes_1'"}, {.dims = {{"boxes1", 7}}});
}

TEST_CASE("a slice that moves with the data keeps its width") {
  const Graph graph =
      Importer()(model(input("x", {"50", "8"}) + input("start", {"1"}, kInt64) + constant("width", {1}, {3}) +
                       node("Add", {"start", "width"}, {"end"}) +
                       node("Slice", {"x", "start", "end"}, {"rows"}) + product("rows")));
  CHECK(output_shape(graph) == "[3, 8]");
}

TEST_CASE("an If yields the branch that --value picks, or else both") {
  const Importer load;
  CHECK(ops_of(load(branching(), {.values = {{"rate", 16000}}})) == "MatMul");
  CHECK(ops_of(load(branching(), {.values = {{"rate", 8000}}})) == "MatMul MatMul");
  const Graph both = load(branching());
  CHECK(ops_of(both) == "MatMul MatMul MatMul Formulas Choose");
  CHECK(holds_at(both.nodes[0].condition, {{"rate", 16000}}));
  CHECK(!holds_at(both.nodes[0].condition, {{"rate", 8000}}));
  CHECK(both.nodes[1].condition == logical_not(both.nodes[0].condition));
  CHECK(both.notes.at(0).find("--value rate=") != std::string::npos);
  load.refuses(branching(), {"no int64"}, {.values = {{"rate", 0.5}}});
  load.refuses(branching(), {"one element"}, {.values = {{"x", 1}}});
}

TEST_CASE("a Loop's body is repeated by its trip count, or by a named size") {
  const Importer load;
  const Graph counted = load(looping(constant("n", {}, {5})));
  CHECK(first(counted, "MatMul").repeat == 5);
  CHECK(output_shape(counted) == "[5, 2, 8]");
  CHECK(ops_of(load(looping(constant("n", {}, {0})))) == "Loop");
  const Bytes open = looping(input("n", {}, kInt64));
  CHECK(load(open).data_sizes.at(0).source == DataSize::Source::kGuess);
  CHECK(first(load(open, {.dims = {{"trips_1", 9}}}), "MatMul").repeat == 9);
}

TEST_CASE("local functions are inlined, with their attributes and defaults") {
  const Importer load;
  const Bytes by_default = block(11, block(1, "along") + number(3, 2));
  const Bytes flatten =
      function("Flat", node_fields("Flatten", {"x"}, {"y"}, reference("axis", "along")), by_default);
  const auto calling = [](const Bytes& arguments) {
    return model(input("a", {"2", "3", "4"}) + node("Flat", {"a"}, {"b"}, domain("local") + arguments) +
                 output("b"));
  };
  CHECK(output_shape(load(calling(integer("along", 0)) + flatten)) == "[1, 24]");
  CHECK(output_shape(load(calling("") + flatten)) == "[6, 4]");
  load.refuses(calling("") + function("Flat", node_fields("Flat", {"x"}, {"y"}, domain("local"))),
               {"'Flat' is recursive"});
}

TEST_CASE("an unknown operator is listed, and the file's shapes carry on after it") {
  const Importer load;
  const Bytes graph = input("x", {"N", "8"}) + node("Mystery", {"x"}, {"m"}, domain("acme")) + product("m");
  const Graph blind = load(model(graph));
  CHECK(output_shape(blind) == "unknown");
  REQUIRE(blind.skipped.size() == 1);
  CHECK(blind.skipped[0].op == "acme.Mystery");
  CHECK(output_shape(load(model(graph + stored("m", {"N", "8"})), {.dims = {{"N", 3}}})) == "[3, 8]");
  const Bytes open = model(graph + stored("m", {"N", "rows", "8"}));
  CHECK(load(open).skipped.at(0).reason.find("--dim rows=N") != std::string::npos);
  CHECK(output_shape(load(open, {.dims = {{"rows", 6}}})) == "[1, 6, 8]");
}

TEST_CASE("external weights may be missing, but not outside the model's folder") {
  const Importer load;
  const auto with_weight = [](const std::string& location) {
    return model(weight("w", {1}, external(location)) + output("w"));
  };
  const Graph missing = load(with_weight("weights.bin"));
  CHECK(missing[missing.outputs[0]].missing_file == "weights.bin");
  replace_file(load.folder.file("weights.bin"), Literal::of_reals({2.5}, {}).bytes());
  const Graph present = load(with_weight("weights.bin"));
  CHECK(present[present.outputs[0]].scalar() == 2.5);

  const TempDir elsewhere;
  replace_file(elsewhere.file("weights.bin"), "1234");
  std::filesystem::create_directory_symlink(elsewhere.path(), load.folder.file("link"));
  for (const std::string& location :
       Names{elsewhere.file("weights.bin"), "../w", "a/../../w", "link/weights.bin"}) {
    load.refuses(with_weight(location), {"leaves the model's folder"});
  }
}

TEST_CASE("a file that is no valid model is refused with the cause") {
  const Importer load;
  load.refuses("", {"empty"});
  load.refuses("PK\x03\x04 archive/data.pkl", {"PyTorch checkpoint", "torch.onnx.export"});
  load.refuses("\x80\x02\x8a\x0a", {"pickle"});
  load.refuses(Bytes("\2\0\0\0\0\0\0\0{}", 10), {"safetensors"});
  load.refuses("version https://git-lfs.github.com/spec/v1\n", {"Git LFS pointer", "git lfs pull"});
  load.refuses("\n<!DOCTYPE html>\n<html>", {"HTML"});
  load.refuses(model(node("Relu", {"b"}, {"a"}) + node("Relu", {"a"}, {"b"}) + output("b")),
               {"cycle", "'a' -> 'b' -> 'a'"});
  load.refuses(model(product()), {"nothing defines the value 'x'"});
  load.refuses(model(input("x", {"2", "7"}) + product()), {"node 'y' (MatMul)", "[2, 7] and [8, 8]"});
  load.refuses(model(input("x", {"-2", "8"}) + product()), {"input 'x'", "negative"});
  load.refuses(model(weight("w", {1LL << 40, 1LL << 40}) + output("w")), {"tensor 'w'", "overflows"});
  load.refuses(model(weight("w", {2}, block(9, "123")) + output("w")), {"holds 3 bytes"});
  const Bytes whole = detector();
  for (size_t cut = 1; cut < whole.size(); ++cut) load.refuses(whole.substr(0, cut), {"truncated"});
}

TEST_CASE("a damaged model is imported or refused, and nothing worse") {
  const Importer load;
  Random random(1);
  int refused = 0;
  for (const Bytes& whole : {detector(), branching(), looping(constant("n", {}, {5}))}) {
    for (int round = 0; round < 500; ++round) {
      Bytes bytes = whole;
      bytes[random.below(bytes.size())] = static_cast<char>(random.below(128));
      try {
        load(bytes);
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 0);
}

}  // namespace
}  // namespace autotune::graph
