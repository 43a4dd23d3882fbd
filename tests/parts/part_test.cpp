#include "parts/part.h"

#include <doctest/doctest.h>

#include <cstring>

#include "common/source_models.h"
#include "common/temp_dir.h"
#include "parts/met_tasks.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

using source_models::counting;
using source_models::doubled;
using source_models::doubling;
using source_models::Sketch;

// It passes its first input on, unless that has five columns.
class Copier final : public Runner {
  void run(const Call& call) override {
    const auto [data, shape] = call.inputs[0];
    if (shape.back() == 5) throw InputError("the host refuses it");
    std::memcpy(call.allocate(0, shape), data,
                graph::element_count({shape.begin(), shape.end()}) * sizeof(float));
  }
};

struct TestHost final : Host {
  explicit TestHost(const std::string& cache = "off") : Host({.threads = 1, .cache = cache}, Take::kAll) {}

  std::unique_ptr<Runner> open_fallback(const Piece& piece) override {
    fallbacks.push_back(piece.title());
    return std::make_unique<Copier>();
  }
  void warn(const std::string& sentence) override { warnings.push_back(sentence); }
  void explain(const std::string& sentence) override {
    compilations += sentence.starts_with("compiled") ? 1 : 0;
  }
  void note_loaded(const api::ModuleDescription& /*module*/) override {}
  MetTasks* met_tasks() override { return met ? &*met : nullptr; }

  std::vector<std::string> fallbacks;
  std::vector<std::string> warnings;
  int compilations = 0;
  std::optional<MetTasks> met;
};

std::vector<float> output_of(Part& part, const std::vector<ArrayView>& inputs) {
  std::vector<float> output;
  part.run({inputs, [&](size_t, std::span<const int64_t> shape) {
              output.resize(graph::element_count({shape.begin(), shape.end()}));
              return output.data();
            }});
  return output;
}

bool doubles(Part& part, const Ints& shape) {
  const std::vector<float> x = counting(graph::element_count(dims_of(shape)));
  return output_of(part, {{x.data(), shape}}) == doubled(x);
}

Piece product() {
  return Sketch().input("x", {-1, 4}).constant("w", doubling(4)).node("MatMul", {"x", "w"}, "y").piece({"y"});
}

TEST_CASE("after two calls a new size costs no compile, nor does a later session's first") {
  const TempDir folder;
  TestHost host(folder.file("cache"));
  Part part(product(), host);
  for (const int64_t rows : {3, 3, 9, 1, 500, 2, 1000}) CHECK(doubles(part, {rows, 4}));
  CHECK(host.compilations == 2);
  for (const int64_t rows : {0, 5000, 7, 100'000}) CHECK(doubles(part, {rows, 4}));
  CHECK(host.compilations == 4);

  TestHost later(folder.file("cache"));
  Part again(product(), later);
  for (const int64_t rows : {77, 3, 0}) CHECK(doubles(again, {rows, 4}));
  CHECK(later.compilations == 0);
  CHECK(host.warnings.empty());
}

TEST_CASE("the elements of a deciding input are sizes too") {
  TestHost host;
  Sketch sketch;
  sketch.input("x", {9})
      .input("start", {1}, DType::kInt64)
      .constant("end", graph::Literal::of_ints({9}, {1}));
  Part part(sketch.node("Slice", {"x", "start", "end"}, "y").piece({"y"}), host);
  const std::vector<float> x = counting(9);
  for (const int64_t start : {2, 5, 8, 1, -2, -7, -1, 4, -3}) {
    const int64_t first = start < 0 ? start + 9 : start;
    CHECK(output_of(part, {{x.data(), Ints{9}}, {&start, Ints{1}}}) ==
          counting(9 - first, static_cast<int>(first) + 1));
  }
  CHECK(host.compilations == 4);
}

TEST_CASE("an extent that is broadcast in only some calls") {
  TestHost host;
  Part part(Sketch().input("a", {-1}).input("b", {-1}).node("Add", {"a", "b"}, "y").piece({"y"}), host);
  for (const auto& [rows, others] : {std::pair(3, 3), {4, 1}, {5, 5}, {6, 1}, {7, 7}, {9, 1}, {2, 2}}) {
    const std::vector<float> a = counting(rows), b = counting(others);
    CHECK(output_of(part, {{a.data(), Ints{rows}}, {b.data(), Ints{others}}}) ==
          (others == 1 ? counting(rows, 2) : doubled(a)));
  }
  CHECK(host.compilations == 4);
  CHECK(host.fallbacks.empty());
}

TEST_CASE("a call that the host refuses too gets its error, and changes nothing") {
  TestHost host;
  Part part(product(), host);
  CHECK(doubles(part, {3, 4}));
  CHECK_THROWS_WITH(doubles(part, {3, 5}), "the host refuses it");
  CHECK(doubles(part, {6, 4}));
  CHECK(host.warnings.empty());
}

TEST_CASE("a node that cannot take sizes that vary goes to the host, and its neighbours stay") {
  TestHost host;
  Sketch sketch;
  sketch.input("x", {-1, 4}).node("Relu", {"x"}, "a").node("Squeeze", {"a"}, "b");
  Part part(sketch.constant("w", doubling(4)).node("MatMul", {"b", "w"}, "y").piece({"y"}), host);
  for (const int64_t rows : {3, 5, 7, 2}) CHECK(doubles(part, {rows, 4}));
  CHECK(host.fallbacks == std::vector<std::string>{"the node 'b'"});
  REQUIRE(host.warnings.size() == 1);
  CHECK(host.warnings[0].starts_with("ONNX Runtime runs 1 of the 3 nodes"));
}

TEST_CASE("calls of ever new kinds go to the host in the end") {
  TestHost host;
  Part part(Sketch().input("x", {}).node("Relu", {"x"}, "y").piece({"y"}), host);
  const std::vector<float> x = counting(2);
  for (Ints shape{2}; shape.size() < 9; shape.push_back(1)) CHECK(output_of(part, {{x.data(), shape}}) == x);
  CHECK(host.compilations <= 5);
  CHECK(host.warnings.size() == 1);
}

TEST_CASE("the tasks that were met have the ranges that were met") {
  TestHost host;
  MetTasks& met = host.met.emplace();
  Part part(product(), host);
  for (const int64_t rows : {8, 3, 40}) CHECK(doubles(part, {rows, 4}));
  std::vector<std::string> written;
  for (int time = 0; time < 2; ++time)
    met.write_if_changed([&](const Workload& workload) { written.push_back(workload.tasks.at(0).name); });
  CHECK(written == std::vector<std::string>{"matmul_3..40x4x4"});
}

}  // namespace
}  // namespace autotune::parts
