// The importer against what real runs gave: ONNX's own test data, and the shared third-party models.

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "common/onnx_builder.h"
#include "common/temp_dir.h"
#include "onnx/import.h"
#include "onnx/integer_sums.h"
#include "support/files.h"
#include "support/json.h"

namespace autotune::graph {
namespace {

namespace fs = std::filesystem;
using namespace onnx_builder;

constexpr const char* kTestData = "/usr/share/libonnx-testdata/data";
constexpr const char* kModels = AUTOTUNE_SOURCE_DIR "/../shared/data/models/";

bool is_present(const std::string& folder) {
  if (fs::exists(folder)) return true;
  MESSAGE("skipped: ", folder, " is missing");
  return false;
}

// Protobuf merges repeated messages, so appended fields turn the inputs into constants and add the expected
// outputs after the real ones.
Graph import_with_data(const fs::path& folder, const std::string& scratch) {
  const auto tensor = [&](const std::string& stem, const std::string& name) {
    const fs::path file = folder / "test_data_set_0" / (stem + ".pb");
    return block(5, read_file(file) + (name.empty() ? "" : block(8, name)));
  };
  const auto has = [&](const std::string& stem) {
    return fs::exists(folder / "test_data_set_0" / (stem + ".pb"));
  };
  const bool named = !folder.parent_path().filename().string().starts_with("pytorch");
  const Graph plain = named ? Graph{} : import_onnx(folder / "model.onnx");
  Bytes more;
  for (size_t i = 0; has(fmt::format("input_{}", i)); ++i) {
    more += tensor(fmt::format("input_{}", i), named ? "" : plain[plain.inputs.at(i)].name);
  }
  for (size_t i = 0; has(fmt::format("output_{}", i)); ++i) {
    more += tensor(fmt::format("output_{}", i), fmt::format("expected {}", i)) +
            output(fmt::format("expected {}", i));
  }
  save(scratch, read_file(folder / "model.onnx") + block(7, more));
  return import_onnx(scratch);
}

bool is_left_out(const std::string& name) {
  // Their inputs or outputs are no tensors, or they keep bfloat16 in the type uint16. ONNX has since
  // corrected the last three, and test_onnx_cases.py runs them as they are now.
  constexpr const char* kWords[] = {"_seq",
                                    "_opt",
                                    "BFLOAT16",
                                    "downsample_scales_linear_align",
                                    "downsample_scales_cubic_align",
                                    "maxunpool_export_with_output"};
  return std::ranges::any_of(kWords, [&](const char* word) { return name.find(word) != std::string::npos; });
}

bool agree(const Literal& actual, const Literal& expected) {
  return std::ranges::equal(actual.reals(), expected.reals(), [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 1e-6 + 1e-3 * std::abs(b);
  });
}

TEST_CASE("shapes, types and folded values are those of ONNX's test data") {
  if (!is_present(kTestData)) return;
  const TempDir scratch;
  int shapes = 0;
  int values = 0;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator"}) {
    for (const fs::directory_entry& test : fs::directory_iterator(fs::path(kTestData) / suite)) {
      const std::string name = test.path().filename();
      if (is_left_out(name)) continue;
      CAPTURE(name);
      Graph graph;
      CHECK_NOTHROW(graph = import_with_data(test.path(), scratch.file("model.onnx")));
      // After a skipped node the shapes are the file's, and after a dynamic one they are bounds.
      if (!graph.skipped.empty() || std::ranges::any_of(graph.nodes, &Operation::dynamic)) continue;
      const size_t count = graph.outputs.size() / 2;
      for (size_t i = 0; i < count; ++i) {
        const Value& actual = graph[graph.outputs[i]];
        const Value& expected = graph[graph.outputs[count + i]];
        CHECK(list_text(actual.shape.value_or(Shape{-1})) == list_text(*expected.shape));
        CHECK(name_of(actual.type) == name_of(expected.type));
        ++shapes;
        if (!actual.data) continue;
        CHECK(agree(*actual.data(), *expected.data()));
        ++values;
      }
    }
  }
  CHECK(shapes > 1000);
  CHECK(values > 600);
}

Ints ints_of(const Json& list) {
  Ints values;
  for (const Json& value : list.as_array()) values.push_back(value.as_int());
  return values;
}

std::string task_text(const std::string& op, const auto& a, const auto& b, const auto& out,
                      const Ints& pads) {
  return fmt::format("{} {} {} {} {}\n", op, list_text(a), list_text(b), list_text(out), list_text(pads));
}

bool is_counted(const Operation& node) {
  if (is_integer_product(node)) return true;
  if (!node.part_of.empty()) return false;
  return node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm") || node.is("MatMul");
}

std::map<std::string, int64_t> tasks_of(const Graph& graph) {
  std::map<std::string, int64_t> tasks;
  for (const Operation& node : graph.nodes) {
    if (!is_counted(node)) continue;
    tasks[task_text(node.written_op(), graph[node.inputs[0]].shape.value(),
                    graph[node.inputs[1]].shape.value(), graph[node.outputs[0]].shape.value(),
                    node.ints("pads", Ints{}))] += node.repeat;
  }
  return tasks;
}

TEST_CASE("real models have the operand shapes that were seen when they ran") {
  if (!is_present(kModels)) return;
  const Json expected = Json::parse(read_file(std::string(kModels) + "expected.json"));
  for (const auto& entry : expected.at("models").as_object()) {
    for (const Json& run : entry.second.at("cases").as_array()) {
      CAPTURE(entry.first);
      ModelOptions options;
      for (const auto& [name, input] : run.at("inputs").as_object()) {
        options.shapes[name] = exactly(ints_of(input.at("shape")));
        if (input.find("fill") != nullptr && options.shapes[name].empty())
          options.values[name] = input.at("fill").as_number();
      }
      std::map<std::string, int64_t> tasks;
      for (const Json& task : run.at("tasks").as_array()) {
        const Ints pads = task.find("pads") != nullptr ? ints_of(task.at("pads")) : Ints{};
        tasks[task_text(task.at("op").as_string(), ints_of(task.at("a")), ints_of(task.at("b")),
                        ints_of(task.at("out")), pads)] += task.at("count").as_int();
      }
      const Graph graph = import_onnx(kModels + entry.first, options);
      CHECK(tasks_of(graph) == tasks);
      CHECK(graph.skipped.empty());
      CHECK(graph.data_sizes.empty());
    }
  }
}

int64_t multiply_adds(const Graph& graph) {
  int64_t total = 0;
  for (const Operation& node : graph.nodes) {
    if (!is_counted(node)) continue;
    const Shape& weights = graph[node.inputs[1]].shape.value();
    const ValueId spread = node.is("ConvTranspose") ? node.inputs[0] : node.outputs[0];
    total += element_count(graph[spread].shape.value()) * (element_count(weights) / weights[0].fixed());
  }
  return total;
}

TEST_CASE("Mask R-CNN has two sizes that matter, at the limits that it sets itself") {
  if (!is_present(kModels)) return;
  const std::string path = std::string(kModels) + "maskrcnn_weightless.onnx";
  const Graph graph = import_onnx(path);
  CHECK(std::ranges::count_if(graph.nodes, is_counted) == 86);
  CHECK(multiply_adds(graph) == 25'958'634'240);
  CHECK(graph.skipped.empty());
  REQUIRE(graph.data_sizes.size() == 2);
  CHECK(graph.data_sizes[0].value == 100);
  CHECK(graph.data_sizes[1].value == 10);
  const Graph fewer =
      import_onnx(path, {.dims = {{graph.data_sizes[0].name, 20}, {graph.data_sizes[1].name, 1}}});
  CHECK(multiply_adds(fewer) == 19'202'016'000 + 20 * 14'359'552 + 532'066'304);
}

}  // namespace
}  // namespace autotune::graph
