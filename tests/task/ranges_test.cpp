// A task's extents may be ranges, or formulas of them.
#include <doctest/doctest.h>

#include "common/random_ranged_tasks.h"
#include "common/refusal.h"
#include "ir/sizes.h"
#include "task/size_formula.h"

namespace autotune {
namespace {

constexpr const char* kTwoDims = R"("dims": {"b": {"from": 1, "to": 32}, "s": {"from": 0, "to": 512}})";

Task ranged_task(const std::string& fields) { return make_task(Json::parse("{" + fields + "}")); }

Task with_rows(const std::string& rows, const std::string& dims = kTwoDims) {
  return ranged_task(R"("op": "matmul", "n": 8, "k": 4, "m": )" + rows + (dims.empty() ? "" : ", " + dims));
}

std::vector<float> output_at(const Task& task, const SizeValues& sizes, TensorValues arguments) {
  arguments.resize(task.compute.tensors.size());
  return evaluate_reference(at_sizes(task.compute, sizes), std::move(arguments), 1).back().floats();
}

TEST_CASE("random ranged tasks agree with the naive loops at random sizes") {
  Random random(3);
  int empty_outputs = 0;
  for (int i = 0; i < 250; ++i) {
    const Json spelling = random_ranged_task(random);
    const Task task = make_task(spelling);
    INFO(spelling.dump());
    const Task again = make_task(to_json(task));
    CHECK(again.key == task.key);
    CHECK(again.definition == task.definition);
    for (int call = 0; call < 3; ++call) {
      const SizeValues sizes = random_sizes(random, spelling);
      INFO(definition_at(spelling, sizes).dump());
      const TensorValues arguments = test_arguments(at_sizes(task.compute, sizes));
      const std::vector<float> found = output_at(task, sizes, arguments);
      const std::vector<double> expected = naive_result_at(spelling, sizes, task.compute, arguments);
      REQUIRE(found.size() == expected.size());
      empty_outputs += found.empty() ? 1 : 0;
      const double allowed = task.compute.tensors.back().dtype != DType::kFloat32 ? 0x1p-8 : 5e-5;
      CHECK(std::ranges::equal(found, expected, [&](double a, double b) {
        if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
        return std::abs(a - b) <= allowed * (1 + std::abs(b));
      }));
    }
  }
  CHECK(empty_outputs > 20);
  CHECK(empty_outputs < 300);
}

TEST_CASE("a range in a field is a size named after its place") {
  const auto names = [](const Task& task) {
    std::string text;
    for (const OpenSize& size : sizes_of(task.compute)) text += size.name + " ";
    return text;
  };
  const std::string range = R"({"from": 1, "to": 9})";
  const Task matmul = with_rows(range, "");
  CHECK(names(matmul) == "m ");
  CHECK(matmul.name == "matmul_1..9x8x4");
  CHECK(matmul.key == with_rows(R"("m")", R"("dims": {"m": )" + range + "}").key);
  const std::string pool = R"("op": "global_max_pool", "channels": 2, "size": )";
  CHECK(names(ranged_task(pool + range)) == "size ");
  CHECK(names(ranged_task(pool + "[" + range + ", " + range + "]")) == "size_0 size_1 ");
  CHECK(names(ranged_task(R"("op": "compute", "expression": "y[to] += A[to,j]", "extents": {"to": )" + range +
                          R"(}, "shapes": {"A": ["to", )" + range + "]}")) == "A_1 to ");
}

TEST_CASE("a key follows the ranges and the values of the formulas, and not their spelling") {
  const std::string key = with_rows(R"("b*s + b")").key;
  CHECK(with_rows(R"j("(1 + s)*b")j").key == key);
  CHECK(with_rows(R"j("b*(s//2) + b*((s + 3)//2)")j").key == key);
  CHECK(with_rows(R"("b*s + b")", R"("dims": {"unused": {"from": 1, "to": 2}, "s": {"from": 0, "to": 512},
                                              "b": {"from": 1, "to": 32, "typical": [8, 1]}})")
            .key == key);
  CHECK(
      with_rows(R"("b*s + b")", R"("dims": {"b": {"from": 2, "to": 32}, "s": {"from": 0, "to": 512}})").key !=
      key);
  for (const char* other :
       {R"("b*s + 1")", R"j("b*min(s, 511) + b")j", R"j("b*max(s, 1) + b")j", R"("b*s + b + s % 2")"})
    CHECK(with_rows(other).key != key);
  CHECK(with_rows(R"({"from": 7, "to": 7})", "").key == with_rows("7", "").key);
}

TEST_CASE("formulas that differ at a single size have different keys") {
  CHECK(with_rows(R"("8 if s <= 300 else 16")").key != with_rows(R"("8 if s < 300 else 16")").key);
  CHECK(with_rows(R"j("(s + 99)//300 + 1")j").key != with_rows(R"j("(s + 98)//300 + 1")j").key);
}

TEST_CASE("a divisor that is negative at some size is refused") {
  CHECK_THROWS_WITH(with_rows(R"j("8//(s - 3)")j"), doctest::Contains("the divisor is negative"));
}

TEST_CASE("the keys of ranged tasks never change") {
  CHECK(with_rows(R"({"from": 1, "to": 512})", "").key == "2eb3ebaf19cda3ed");
  CHECK(with_rows(R"j("max(2*((s + 31)//32) - b, 1)")j").key == "a6bb0747758e5234");
  CHECK(with_rows(R"("12*b*s")").key == "7119e7e8c917b095");
  CHECK(ranged_task(
            R"j("op": "conv", "in_channels": 3, "out_channels": 8, "kernel": 3, "stride": 2, "batch": "b",
                        "size": ["(s + 1)//2", {"from": 32, "to": 960}], "pad": [1, 0, "s % 2", 1], )j" +
            std::string(kTwoDims))
            .key == "6efb749b8a6077e3");
}

TEST_CASE("a formula means what it does in Python, and reads back as it is written") {
  const std::map<std::string, Dim> sizes = {{"a", Dim(OpenSize{"a", {0, 9}})},
                                            {"b", Dim(OpenSize{"b", {1, 5}})}};
  const std::pair<const char*, int64_t (*)(int64_t, int64_t)> cases[] = {
      {"(a - 7)//2 + 4", [](int64_t a, int64_t) { return (a + 1) / 2; }},
      {"-a % 4 + a//b*b", [](int64_t a, int64_t b) { return (12 - a) % 4 + a / b * b; }},
      {"3*(a % b) - min(a, b, 3)*max(a, 2)",
       [](int64_t a, int64_t b) {
         return 3 * (a % b) - std::min({a, b, int64_t{3}}) * std::max<int64_t>(a, 2);
       }},
      {"a if a == b or not 2 < a <= 6 else -b",
       [](int64_t a, int64_t b) { return a == b || a <= 2 || a > 6 ? a : -b; }},
      {"2*(b if a and b != 3 else a*a)",
       [](int64_t a, int64_t b) { return 2 * (a != 0 && b != 3 ? b : a * a); }},
  };
  for (const auto& [text, meaning] : cases) {
    const Dim formula = read_size_formula(text, sizes);
    INFO(formula_text(formula));
    const Dim again = read_size_formula(formula_text(formula), sizes);
    for (int64_t i = 0; i < 50; ++i) {
      const SizeValues values = {{"a", i % 10}, {"b", 1 + i / 10}};
      CHECK(formula.at(values) == meaning(i % 10, 1 + i / 10));
      CHECK(again.at(values) == formula.at(values));
    }
  }
}

TEST_CASE("typical sizes travel with the task, and flops follow the sizes") {
  const Task task = with_rows(R"({"from": 1, "to": 512, "typical": [128, 16, 128]})", "");
  CHECK(make_task(to_json(task)).typical == TypicalSizes{{"m", {16, 128}}});
  CHECK(task.operations.at({{"m", 10}}) == 2 * 10 * 8 * 4);
  CHECK(task.flops > task.operations.at({{"m", 8}}));
  CHECK(task.flops < task.operations.at({{"m", 64}}));
  check_refusal([&] { refuse_oversized({.tasks = {task}}, "w.json", 40'000); }, "w.json: ", {"1..512x4"});
}

TEST_CASE("index notation takes sizes as numbers, and infers shapes that follow them") {
  const std::string dims = R"(, "op": "compute", "dims": {"n": {"from": 0, "to": 9}}, "extents": {"i": "n"})";
  const Task mean = ranged_task(R"("expression": "y += x[i] / n")" + dims);
  CHECK(output_at(mean, {{"n", 2}}, {{1, 5}}) == std::vector<float>{3});
  const Task reverse = ranged_task(R"("expression": "y[i] = x[n - 1 - i] + w[2*i]")" + dims);
  CHECK(output_at(reverse, {{"n", 2}}, {{1, 2}, {10, 20, 30}}) == std::vector<float>{12, 31});
  CHECK(reverse.compute.tensors[1].elements().at({{"n", 0}}) == 0);
  CHECK(make_task(to_json(reverse)).key == reverse.key);
}

TEST_CASE("a mistake in a range or a formula is refused with its place and its cure") {
  const auto refused = [](const std::string& rows, const std::string& start, const char* part,
                          const std::string& dims = kTwoDims) {
    check_refusal([&] { with_rows(rows, dims); }, start, {part});
  };
  refused(R"({"from": 9, "to": 1})", "m: ", "is empty");
  refused(R"({"from": -1, "to": 4})", "m: from: ", "at least 0");
  refused(R"({"from": 1})", "m: to: ", "missing");
  refused(R"({"from": 1, "too": 4})", "m: too: ", R"("to")");
  refused(R"({"from": 0, "to": 0})", "m: ", "must reach 1");
  refused(R"({"from": 1, "to": 4, "typical": 5})", "m: typical: ", "outside the range 1..4");
  refused(R"({"from": 1, "to": 4})", "dims: ", "also the name", R"("dims": {"m": {"from": 1, "to": 2}})");
  refused(R"("tokens")", "m: ", R"(add "dims")", "");
  refused(R"("2*tokens")", "m: ", R"(add "dims")", "");
  refused(R"("s/2")", "m: ", "write //");
  refused(R"("s//0")", "m: ", "never positive");
  refused(R"("s**2")", "m: ", "cannot have this");
  refused(R"("1.5*s")", "m: ", "cannot have this");
  refused(R"("s*s*s*s")", "m: ", "too large");
  refused(R"("s*s*s*s*s*s*s*s*s")", "m: ", "");
  refused(R"("b")", "dims: b: ", "a range looks like", R"("dims": {"b": 4})");
  refused("4", "dims: if: ", "keyword", R"("dims": {"if": {"from": 1, "to": 2}})");
  std::string growing = "s";
  for (int i = 0; i < 40; ++i) growing = "(" + growing + ")*(b + s + 1)//999";
  refused('"' + growing + '"', "m: ", "too long");

  check_refusal(
      [] { ranged_task(R"("op": "matmul", "m": 2, "n": 2, "k": {"from": 1, "to": 8}, "constant_b": true)"); },
      "k: the constant B would be 1x1..8x2");
  check_refusal([] { ranged_task(R"("op": "layer_norm", "shape": [4, {"from": 1, "to": 8}])"); },
                "shape_1: the constant gamma");
  const std::string conv =
      R"("op": "conv", "in_channels": 1, "out_channels": 1, "size": {"from": 1, "to": 4}, "kernel": )";
  check_refusal([&] { ranged_task(conv + "5"); }, "kernel: ", {"has only 4"});
  check_refusal([&] { ranged_task(conv + R"({"from": 1, "to": 3})"); }, "kernel: ", {"cannot vary"});
}

}  // namespace
}  // namespace autotune
