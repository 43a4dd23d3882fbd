// A task has one definition and one key however it is spelled, and a wrong spelling is refused by its field.
#include <doctest/doctest.h>

#include <map>

#include "common/random_tasks.h"
#include "common/refusal.h"
#include "task/task.h"

namespace autotune {
namespace {

constexpr const char* kConv =
    R"({"op": "conv", "in_channels": 4, "out_channels": 6, "size": [8, 8], "kernel": [3, 3]})";
constexpr const char* kMatmul = R"({"op": "matmul", "m": 2, "n": 3, "k": 4})";
constexpr const char* kPool = R"({"op": "max_pool", "channels": 4, "size": [8, 8], "kernel": 3})";
constexpr const char* kReduce = R"({"op": "reduce", "kind": "sum", "shape": [2, 3, 4]})";
constexpr const char* kLayerNorm = R"({"op": "layer_norm", "shape": [2, 3, 4]})";
constexpr const char* kGroupNorm = R"({"op": "group_norm", "channels": 6, "size": [8, 8]})";

// `changes` are members of an object; null removes a key.
Task changed(const char* base, const std::string& changes) {
  Json spelling = Json::parse(base);
  const Json members = Json::parse("{" + changes + "}");
  for (const auto& [key, value] : members.as_object()) {
    spelling.set(key, value);
    if (value.is_null()) spelling.erase(key);
  }
  return make_task(spelling);
}

void check_same(const char* base, const std::string& one, const std::string& other) {
  CAPTURE(one);
  CHECK(changed(base, one).key == changed(base, other).key);
  CHECK(changed(base, one).definition.dump() == changed(base, other).definition.dump());
}

void refused(const char* base, const std::string& changes, const std::string& field, const char* part) {
  check_refusal([&] { changed(base, changes); }, field + ": ", {part});
}

TEST_CASE("spellings of one task have one definition and one key") {
  check_same(kConv, R"("stride": 1, "pad": 0, "dilation": [1, 1], "groups": 1, "batch": 1)", "");
  check_same(kConv, R"("size": 8, "kernel": 3.0, "dtype": "float32", "epilogue": [])", "");
  check_same(kConv, R"("op": "Conv", "layout": "nhwc", "name": "mine", "count": 7)", "");
  check_same(kConv, R"("stride": 2, "pad": 1)", R"("pad": [1, 1, 1, 1], "stride": [2, 2])");
  check_same(kConv, R"("size": 8, "kernel": 3, "layout": "NCW")",
             R"("size": [8], "kernel": [3], "layout": "NCW")");
  check_same(kConv, R"("size": 8, "kernel": [3, 3, 3])",
             R"("size": [8, 8, 8], "kernel": 3, "layout": "NDHWC")");
  check_same(kConv, R"("constant_weights": true)", "");
  check_same(kMatmul, R"("batch_a": [2, 1, 3], "batch_b": [1, 2, 1, 3])", R"("batch": 6)");
  check_same(kMatmul, R"("batch_a": [2, 3], "batch_b": [])", R"("batch": 6, "batch_b": [1])");
  check_same(kMatmul, R"("batch_a": [2, 3, 4], "batch_b": [4])",
             R"("batch_a": [6, 4], "batch_b": [1, 4], "batch": 24)");
  check_same(kReduce, R"("axes": [-1, 0, 1])", "");
  check_same(kReduce, R"("axes": -2)", R"("axes": [1])");
  check_same(kLayerNorm, R"("axis": 2, "epsilon": 9.999999747378752e-06, "scale": true)", R"("axis": -1)");
  check_same(kGroupNorm, R"("op": "instance_norm")", R"("groups": 6)");
  check_same(kMatmul, R"("transpose_a": false, "constant_b": false)", "");
  check_same(kMatmul, R"("epilogue": ["ReLU", "leaky_relu"])",
             R"("epilogue": [{"op": "relu"}, {"alpha": 0.01, "op": "leaky_relu"}])");
  check_same(kMatmul, R"("epilogue": [{"op": "clip", "min": -0.0, "max": 0.1}])",
             R"("epilogue": [{"max": 0.10000000149011612, "min": 0, "op": "clip"}])");
}

TEST_CASE("keys never change, since users' logs hold them") {
  CHECK(changed(kConv, "").key == "eca01f3bea49a9ca");
  CHECK(changed(kConv, R"("op": "conv_transpose", "stride": 2, "output_pad": 1, "layout": "NCHW")").key ==
        "2ea52f04081da796");
  CHECK(changed(kMatmul, R"("constant_b": true, "epilogue": ["bias", {"op": "clip", "max": 0.1}])").key ==
        "0ef6cc79ec6f6a90");
}

TEST_CASE("a task reads back from its own text, and different tasks have different keys") {
  Random random(3);
  std::map<std::string, Json> definitions;
  for (int i = 0; i < 1000; ++i) {
    const Task task = make_task(random_task(random).set("count", i + 1));
    const Task again = make_task(Json::parse(to_json(task).dump()));
    CHECK(again.key == task.key);
    CHECK(to_json(again).dump() == to_json(task).dump());
    CHECK(definitions.emplace(task.key, task.definition).first->second == task.definition);
  }
  const Task unbounded = changed(kMatmul, R"("epilogue": ["clip"])");
  CHECK(make_task(Json::parse(unbounded.definition.dump())).key == unbounded.key);
}

TEST_CASE("a misspelling is refused with the nearest word") {
  refused(kConv, R"("strides": 2)", "strides", "did you mean \"stride\"?");
  refused(kConv, R"("in_channels": null, "in_chanels": 4)", "in_chanels", "did you mean \"in_channels\"?");
  refused(kConv, R"("output_pad": 0)", "output_pad", "unknown key");
  refused(kConv, R"("op": "conv2d")", "op", "did you mean \"conv\"?");
  refused(kConv, R"("epilogue": ["bias", "rleu"])", "epilogue: step 2", "did you mean \"relu\"?");
  refused(kConv, R"("epilogue": [{"op": "elu", "alfha": 1}])", "epilogue: step 1: alfha", "\"alpha\"");
}

TEST_CASE("a wrong value is refused by its field") {
  refused(kMatmul, R"("op": null)", "op", "conv, conv_transpose, matmul");
  refused(kMatmul, R"("k": null)", "k", "missing");
  refused(kMatmul, R"("m": 0)", "m", "at least 1");
  refused(kMatmul, R"("m": 1.5)", "m", "whole number");
  refused(kMatmul, R"("m": "8")", "m", "whole number");
  refused(kMatmul, R"("count": 0)", "count", "at least 1");
  refused(kMatmul, R"("transpose_a": 1)", "transpose_a", "true or false");
  refused(kMatmul, R"("dtype": "int4")", "dtype", "float32");
  refused(kMatmul, R"("name": " ")", "name", "empty");
  refused(kMatmul, R"("name": "a\u001b[2J")", "name", "control");
  refused(kMatmul, R"("epilogue": "relu")", "epilogue", "a list");
  refused(kMatmul, R"("epilogue": [{"op": "elu", "alpha": 1e99}])", "epilogue: step 1: alpha", "float32");
  refused(kMatmul, R"("epilogue": [{"op": "clip", "min": 2, "max": 1}])", "epilogue: step 1: min", "above");
  refused(kConv, R"("pad": [1, 1])", "pad", "all the begins");
  refused(kConv, R"("pad": -1)", "pad", "at least 0");
  refused(kConv, R"("size": [1, 4, 8, 8])", "size", "without batch and channels");
  refused(kConv, R"("layout": "NCW")", "layout", "NHWC and NCHW");
}

TEST_CASE("an impossible shape is refused by its field") {
  refused(kConv, R"("kernel": [3, 9])", "kernel", "spans 9 along axis 1");
  refused(kConv, R"("dilation": 4, "stride": 5)", "kernel", "spans 9");
  refused(kMatmul, R"("batch_a": [2], "batch_b": [3])", "batch_b", "does not broadcast");
  refused(kMatmul, R"("batch_a": [2, 1], "batch_b": [3], "batch": 3)", "batch", "make 6");
  refused(kPool, R"("pad": [0, 3, 0, 0])", "pad", "window 0 along axis 1 lies wholly on padding");
  refused(kPool, R"("pad": [0, 0, 3, 0])", "pad", "window 8 along axis 0");
  refused(kPool, R"("size": 1, "kernel": 2, "dilation": 2, "pad": 2)", "pad", "window 1 along axis 0");
  refused(kReduce, R"("axes": [3])", "axes", "no dimension 3");
  refused(kReduce, R"("axes": [2, -1])", "axes", "twice");
  refused(kReduce, R"("axes": [])", "axes", "empty");
  refused(kLayerNorm, R"("axis": -4)", "axis", "-3 to -1");
  refused(kLayerNorm, R"("shape": [])", "shape", "no dimensions");
  refused(kLayerNorm, R"("epsilon": -1)", "epsilon", "at least 0");
  refused(kGroupNorm, R"("groups": 4)", "groups", "does not divide");
  refused(kConv, R"("groups": 4)", "groups", "out_channels");
  refused(kConv, R"("op": "conv_transpose", "pad": 5)", "pad", "no output");
  refused(kConv, R"("op": "conv_transpose", "stride": 2, "output_pad": 2)", "output_pad", "less than");
}

TEST_CASE("sizes that would overflow are refused") {
  refused(kMatmul, R"("m": 18446744073709551615)", "m", "too large");
  refused(kMatmul, R"("m": 2000000000, "n": 1000000000)", "m", "too large");
  refused(kMatmul, R"("m": 10000000, "n": 10000000, "k": 20000000)", "k", "too many");
  refused(kMatmul, R"("batch_a": [100000, 100000])", "batch_a", "too large");
  refused(kReduce, R"("shape": [2000000000, 2000000000, 2000000000])", "shape", "too large");
  refused(kGroupNorm, R"("size": [2000000000, 2000000000, 2000000000])", "size", "too large");
  refused(kConv, R"("pad": 2000000000, "stride": 2000000000)", "pad", "too large");
  refused(kConv, R"("op": "conv_transpose", "size": 2147483647, "kernel": 2147483647, "stride": 2147483647,
                    "dilation": 2147483647)",
          "size", "too large");
}

TEST_CASE("constant bytes count every use") {
  const Workload workload{
      .tasks = {changed(kMatmul, R"("constant_b": true, "epilogue": ["bias", "add"], "count": 5)"),
                changed(kMatmul, "")}};
  CHECK(constant_bytes(workload) == 5 * (4 * 3 + 3) * 4);
}

}  // namespace
}  // namespace autotune
